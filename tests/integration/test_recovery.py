"""Recovery of single-worker runs from signals, corruption, storage faults and lease conflicts."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

from dist_textgraph.artifacts import lease
from dist_textgraph.errors import InputError, JobError, JobInterruptedError, StorageUnavailableError
from dist_textgraph.monitoring.events import CheckpointEvent
from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import train_test_model
from tests.support.faults import (
    CHECKPOINT_EVERY_STEP,
    call_at_checkpoint,
    capture_events,
    train_until_interrupted,
)
from tests.support.recovery import (
    RECOVERY_OVERRIDES,
    assert_runs_equal,
    flip_bit,
    mount_small_disk,
    resume_and_count_restored_epochs,
)
from tests.support.s3 import start_s3_server


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def uninterrupted_run(tmp_path, tickets):
    train_test_model(tickets, tmp_path / "whole", RECOVERY_OVERRIDES)
    return tmp_path / "whole"


@pytest.fixture
def short_lease_expiry(monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1)


def test_run_resumes_after_sigkill(tickets, run, uninterrupted_run):
    program = f"""
import os
from tests.support.faults import *
with call_at_checkpoint(6, lambda: os.kill(os.getpid(), 9)):
    train_test_model({str(tickets)!r}, {str(run)!r}, CHECKPOINT_EVERY_STEP | {RECOVERY_OVERRIDES})
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert sorted(os.listdir(run / "checkpoints")) == ["checkpoint-5", "checkpoint-6"]
    assert {path.suffix for path in run.glob("checkpoints/*/*")} == {".json", ".safetensors"}
    assert resume_and_count_restored_epochs(tickets, run) == 5
    assert_runs_equal(run, uninterrupted_run)


def test_sigterm_saves_checkpoint_and_exits(tickets, run, uninterrupted_run):
    with (
        call_at_checkpoint(3, lambda: signal.raise_signal(signal.SIGTERM)),
        pytest.raises(JobInterruptedError),
    ):
        train_test_model(tickets, run, RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert resume_and_count_restored_epochs(tickets, run) == 3
    assert_runs_equal(run, uninterrupted_run)


@pytest.mark.parametrize(
    ("pattern", "corrupt_file"),
    [
        ("embeddings-mean-*", flip_bit),
        ("notes.json", flip_bit),
        ("layer-*", os.remove),
        ("checkpoint.json", lambda file: file.write_bytes(b"")),
    ],
)
def test_corrupt_checkpoint_falls_back_to_previous(
    tickets, run, uninterrupted_run, caplog, pattern, corrupt_file
):
    train_until_interrupted(tickets, run, RECOVERY_OVERRIDES, checkpoint_count=6)
    corrupt_file(next(run.glob(f"checkpoints/checkpoint-6/{pattern}")))
    assert resume_and_count_restored_epochs(tickets, run) == 4
    assert "checkpoint-6 is damaged; using the one before" in caplog.text
    assert_runs_equal(run, uninterrupted_run)


def test_corrupt_checkpoints_restart_training_and_newer_format_is_preserved(
    tickets, run, uninterrupted_run, caplog
):
    train_until_interrupted(tickets, run, RECOVERY_OVERRIDES, checkpoint_count=6)
    newer_run = shutil.copytree(run, run.with_name("newer"))
    for file in run.glob("checkpoints/*/notes.json"):
        flip_bit(file)
    assert resume_and_count_restored_epochs(tickets, run) == 0
    assert "training from the start" in caplog.text
    assert_runs_equal(run, uninterrupted_run)

    (newer_run / "checkpoints/checkpoint-6/checkpoint.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer dist-textgraph"):
        train_test_model(tickets, newer_run, RECOVERY_OVERRIDES)
    assert len(os.listdir(newer_run / "checkpoints")) == 2


def test_repeated_overwrite_resumes(tickets, run, uninterrupted_run):
    train_until_interrupted(tickets, run, RECOVERY_OVERRIDES, checkpoint_count=6)
    assert resume_and_count_restored_epochs(tickets, run, overwrite=True) == 5
    assert_runs_equal(run, uninterrupted_run)
    assert resume_and_count_restored_epochs(tickets, run, overwrite=True) == 0


def test_transient_io_error_does_not_skip_checkpoint(tickets, run, monkeypatch):
    train_until_interrupted(tickets, run, RECOVERY_OVERRIDES, checkpoint_count=6)
    errors, stat = [OSError(errno.EIO, "Input/output error")] * 2, os.stat

    def failing_stat(path, **options):
        if str(path).endswith("checkpoint.json") and errors:
            raise errors.pop()
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", failing_stat)
    assert (resume_and_count_restored_epochs(tickets, run), errors) == (5, [])


def test_overwrite_does_not_resume_different_run(tickets, run, uninterrupted_run):
    train_until_interrupted(
        tickets, run, RECOVERY_OVERRIDES | {"train.seed": 1}, checkpoint_count=6
    )
    train_test_model(tickets, run, RECOVERY_OVERRIDES, overwrite=True)
    assert_runs_equal(run, uninterrupted_run)


def test_training_continues_on_full_disk_and_retries_results(
    tickets, tmp_path, uninterrupted_run, caplog
):
    disk = tmp_path / "disk"

    def free_space_after_first_retry():
        while "Trying again" not in caplog.text:
            time.sleep(0.05)
        (disk / "filler").unlink()

    with (
        mount_small_disk(disk) as fill_disk,
        call_at_checkpoint(4, fill_disk),
        capture_events() as events,
    ):
        threading.Thread(target=free_space_after_first_retry, daemon=True).start()
        train_test_model(
            tickets,
            disk / "run",
            RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP | {"execution.wait_seconds": 30},
        )
        assert_runs_equal(disk / "run", uninterrupted_run)
    assert not [event for event in events if isinstance(event, CheckpointEvent)][-1].is_saved
    assert "A checkpoint could not be saved" in caplog.text


def test_persistently_full_disk_preserves_checkpoints(tickets, tmp_path, uninterrupted_run):
    disk = tmp_path / "disk"
    with mount_small_disk(disk) as fill_disk:
        with (
            call_at_checkpoint(4, fill_disk),
            pytest.raises(StorageUnavailableError, match="No space left"),
        ):
            train_test_model(
                tickets,
                disk / "run",
                RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP | {"execution.wait_seconds": 0.3},
            )
        fill_disk()
        with pytest.raises(InputError, match="No space left"):
            train_test_model(tickets, disk / "run", RECOVERY_OVERRIDES)
        assert not list(disk.glob("run/.lease-*"))
        (disk / "filler").unlink()
        assert resume_and_count_restored_epochs(tickets, disk / "run") == 3
        assert_runs_equal(disk / "run", uninterrupted_run)


def test_s3_run_resumes_and_survives_outage(tickets, uninterrupted_run, tmp_path):
    with start_s3_server() as s3:
        program = f"""
import pytest
from dist_textgraph.artifacts.lease import Lease
from tests.support.faults import *
from tests.support.s3 import simulate_outage
from dist_textgraph.errors import InputError
from dist_textgraph.monitoring.events import TrainingStartedEvent
from dist_textgraph.storage.path import StoragePath
from tests.support.recovery import RECOVERY_OVERRIDES
data, run = {str(tickets)!r}, "{s3.url}/run"
train_until_interrupted(data, run, RECOVERY_OVERRIDES, checkpoint_count=3)
directory = StoragePath.from_url(run)
directory.fs.retries = 1
with Lease(directory).acquire(), pytest.raises(InputError, match="in use"):
    train_test_model(data, run, RECOVERY_OVERRIDES)
start_outage = lambda: simulate_outage("{s3.endpoint}", seconds=4)
with capture_events() as events, call_at_checkpoint(2, start_outage):
    train_test_model(data, run, RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP)
assert [len(event.history) for event in events if isinstance(event, TrainingStartedEvent)] == [2]
assert not all(event.is_saved for event in events if isinstance(event, CheckpointEvent))
directory.fs.get(directory.path, {str(tmp_path / "copy")!r}, recursive=True)
"""
        environment = os.environ | s3.environment | {"AWS_MAX_ATTEMPTS": "1"}
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert_runs_equal(tmp_path / "copy", uninterrupted_run)


@pytest.mark.usefixtures("short_lease_expiry")
def test_second_live_job_is_rejected(cli, tickets, run):
    with lease.Lease(StoragePath.from_url(run)).acquire():
        exit_status, _, stderr = cli("train", "--data", tickets, "--out", run, "--overwrite")
        assert (exit_status, f"in use by another job, process {os.getpid()}" in stderr) == (2, True)
    assert not run.exists()


@pytest.mark.usefixtures("short_lease_expiry")
def test_job_exits_after_losing_its_lease(tickets, run):
    def take_over_lease():
        (run / ".lease-2").write_text("{}")
        time.sleep(0.5)

    with (
        call_at_checkpoint(3, take_over_lease),
        pytest.raises(JobError, match="another job has taken over"),
    ):
        train_test_model(tickets, run, RECOVERY_OVERRIDES | CHECKPOINT_EVERY_STEP)
    assert (run / ".lease-2").exists()
    assert not (run / "metrics.json").exists()


@pytest.mark.usefixtures("short_lease_expiry")
@pytest.mark.parametrize("content", [json.dumps({"host": "gone", "pid": 1, "processes": ""}), ""])
def test_exactly_one_job_acquires_expired_lease(run, content):
    run.mkdir()
    (run / ".lease-4").write_text(content)
    outcomes, barrier = [], threading.Barrier(3)

    def try_acquire_lease():
        try:
            with lease.Lease(StoragePath.from_url(run)).acquire():
                outcomes.append("held")
                barrier.wait(10)
        except InputError:
            outcomes.append("refused")
            barrier.wait(10)

    threads = [threading.Thread(target=try_acquire_lease) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert sorted(outcomes) == ["held", "refused", "refused"]
    assert not os.listdir(run)
