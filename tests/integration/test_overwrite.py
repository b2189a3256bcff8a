"""A run's directory keeps the user's files, and a complete run while another replaces it."""

import errno
import itertools
import os
import shutil
import subprocess
import sys

import pytest

from dist_textgraph import TextGraphClassifier
from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.errors import JobError
from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import read_predictions, snapshot_directory, train_test_model
from tests.support.faults import CHECKPOINT_EVERY_STEP, call_at_checkpoint, train_until_interrupted
from tests.support.recovery import RECOVERY_OVERRIDES, mount_small_disk
from tests.support.recovery import resume_and_count_restored_epochs as resume
from tests.support.s3 import start_s3_server

OLD_OVERRIDES = {"train.epochs": 2, "graph.window": 4, "model.baseline": False}


@pytest.fixture
def run(tmp_path, tickets):
    train_test_model(tickets, tmp_path / "run", OLD_OVERRIDES)
    return tmp_path / "run"


def list_relative_paths(directory):
    return {path.relative_to(directory) for path in directory.rglob("*")}


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


def test_user_files_in_checkpoints_survive_every_command(tmp_path, tickets):
    run = tmp_path / "run"
    train_until_interrupted(tickets, run, RECOVERY_OVERRIDES, checkpoint_count=3)
    backup = shutil.copytree(run / "checkpoints/checkpoint-3", tmp_path / "backup")
    user_files = [run / "checkpoints" / name for name in ("best.pt", "checkpoint-3/notes.txt")]
    for file in user_files:
        file.write_text("user data")
    assert resume(tickets, run) == 2
    assert {path for path in run.glob("checkpoints/**/*") if path.is_file()} == set(user_files)

    shutil.copytree(backup, run / "checkpoints/checkpoint-3", dirs_exist_ok=True)
    snapshot = snapshot_directory(run / "checkpoints")
    train_test_model(tickets, run, RECOVERY_OVERRIDES)
    train_test_model(tickets, run, OLD_OVERRIDES, overwrite=True)
    TextGraphClassifier.load(run).save(run, overwrite=True)
    assert snapshot_directory(run / "checkpoints") == snapshot


def test_failed_overwrites_keep_the_old_run_and_the_last_resumes(tmp_path, tickets, run):
    old_files = snapshot_directory(run).items()
    with pytest.raises(JobError, match="not finite"):
        train_test_model(
            tickets, run, {"train.learning_rate": 1e30, "graph.window": 3}, overwrite=True
        )
    assert old_files <= snapshot_directory(run).items()

    overrides = RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP
    with call_at_checkpoint(3, raise_keyboard_interrupt), pytest.raises(KeyboardInterrupt):
        train_test_model(tickets, run, overrides, overwrite=True)
    assert old_files <= snapshot_directory(run).items()

    program = f"""
import os
from tests.support.faults import *
with call_at_checkpoint(3, lambda: os.kill(os.getpid(), 9)):
    train_test_model({str(tickets)!r}, {str(run)!r}, {overrides}, overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert old_files <= snapshot_directory(run).items()

    assert resume(tickets, run, overwrite=True) > 2
    train_test_model(tickets, tmp_path / "expected", RECOVERY_OVERRIDES)
    assert read_predictions(run) == read_predictions(tmp_path / "expected")
    assert list_relative_paths(run) == list_relative_paths(tmp_path / "expected")
    graph_overrides = RECOVERY_OVERRIDES | {"graph.path": str(run / "graph")}
    train_test_model(tickets, tmp_path / "reused", graph_overrides)
    assert read_predictions(run) == read_predictions(tmp_path / "reused")


def test_overwrite_on_full_disk_keeps_the_old_run(tmp_path, tickets):
    with mount_small_disk(tmp_path / "disk") as fill_disk:
        run = tmp_path / "disk" / "run"
        train_test_model(tickets, run, OLD_OVERRIDES)
        old_files = snapshot_directory(run).items()
        overrides = CHECKPOINT_EVERY_STEP | {"execution.wait_seconds": 0}
        with call_at_checkpoint(1, fill_disk), pytest.raises(JobError, match="No space left"):
            train_test_model(tickets, run, overrides, overwrite=True)
        assert old_files <= snapshot_directory(run).items()


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_save_leaves_a_complete_run_whichever_operation_fails(tmp_path, run, auto_run, scheme):
    old_model, new_model = TextGraphClassifier.load(run), TextGraphClassifier.load(auto_run)
    loaded_model_names = set()
    for operation_count in itertools.count():
        url = f"{scheme}://{tmp_path}/saved-{operation_count}"
        old_model.save(url)
        with pytest.MonkeyPatch.context() as monkeypatch:
            fail_writes_after(monkeypatch, operation_count)
            try:
                new_model.save(url, overwrite=True)
                break
            except OSError:
                pass
        loaded = TextGraphClassifier.load(url)
        expected = old_model if loaded.model == old_model.model else new_model
        assert loaded._files == expected._files
        loaded_model_names.add(loaded.model)

        directory = RunDirectory(StoragePath.from_url(url))
        directory.recover()
        assert {name: (directory.path / name).read_bytes() for name in loaded._files} == (
            expected._files
        )
    assert loaded_model_names == {"textgcn", "auto"}


def fail_writes_after(monkeypatch, operation_count):
    """Make all later writes and removals fail, as they would if the process had been killed."""
    counter = itertools.count()

    def wrap_method(method):
        def call_or_fail(path, *arguments):
            if not path.name.startswith(".lease-") and next(counter) >= operation_count:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return method(path, *arguments)

        return call_or_fail

    for name in ("write_bytes", "copy_to", "remove"):
        monkeypatch.setattr(StoragePath, name, wrap_method(getattr(StoragePath, name)))


def test_interrupted_overwrite_on_s3_keeps_the_old_run_and_resumes(tickets):
    with start_s3_server() as s3:
        program = f"""
from tests.integration.test_overwrite import *
data, url = {str(tickets)!r}, "{s3.url}/run"
run = StoragePath.from_url(url)
train_test_model(data, url, OLD_OVERRIDES)
old_files = run.fs.cat(run.fs.find(run.path))
overrides = RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP
with call_at_checkpoint(3, raise_keyboard_interrupt), pytest.raises(KeyboardInterrupt):
    train_test_model(data, url, overrides, overwrite=True)
assert run.fs.cat(list(old_files)) == old_files
assert resume(data, url, overwrite=True) == 2
assert len(run.fs.find(run.path)) == len(old_files)
assert TextGraphClassifier.load(url).metrics_["epochs"] > 2
"""
        subprocess.run([sys.executable, "-c", program], env=os.environ | s3.environment, check=True)
