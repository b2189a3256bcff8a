"""Helpers for tests that compare a resumed run with an uninterrupted one."""

import errno
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from dist_textgraph.monitoring.events import TrainingStartedEvent
from tests.support.corpora import read_predictions, snapshot_directory, train_test_model
from tests.support.faults import (
    capture_events,
    read_losses,
)

RECOVERY_OVERRIDES = {"train.solved_loss": 0, "model.baseline": False}


def resume_and_count_restored_epochs(tickets, run, **options):
    """Repeat the training call, and return the number of epochs restored from a checkpoint."""
    with capture_events() as events:
        train_test_model(tickets, run, RECOVERY_OVERRIDES, **options)
    return next(len(event.history) for event in events if isinstance(event, TrainingStartedEvent))


def assert_runs_equal(run, uninterrupted_run):
    assert (read_predictions(run), read_losses(run)) == (
        read_predictions(uninterrupted_run),
        read_losses(uninterrupted_run),
    )
    relative_paths = (
        {path.relative_to(directory) for path in snapshot_directory(directory)}
        for directory in (run, uninterrupted_run)
    )
    assert next(relative_paths) == next(relative_paths)


def flip_bit(file):
    content = bytearray(file.read_bytes())
    content[-3] ^= 1
    file.write_bytes(content)


@contextmanager
def mount_small_disk(directory):
    """Mount a 16 MB file system, and yield a function that fills it."""
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", directory]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk needs root on Linux")

    def fill_disk():
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            (directory / "filler").write_bytes(bytes(2**24))

    try:
        yield fill_disk
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)
