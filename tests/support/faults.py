"""Event capture and fault injection for runs in this process."""

from contextlib import contextmanager

import pytest

from dist_textgraph.monitoring.events import CheckpointEvent, WorkerStatsEvent, register_listener
from tests.support.corpora import read_history, train_test_model

CHECKPOINT_EVERY_STEP = {"execution.checkpoint_seconds": 1e-9}


@contextmanager
def capture_events():
    events = []
    with register_listener(events.append):
        yield events


def call_at_checkpoint(checkpoint_number, action):
    """Call `action` after the `checkpoint_number`-th checkpoint attempt."""
    attempts = []

    def count_attempt(event):
        if isinstance(event, CheckpointEvent):
            attempts.append(event)
            if len(attempts) == checkpoint_number:
                action()

    return register_listener(count_attempt)


def train_until_interrupted(data, run, overrides, checkpoint_count):
    def raise_interrupt():
        raise KeyboardInterrupt

    with call_at_checkpoint(checkpoint_count, raise_interrupt), pytest.raises(KeyboardInterrupt):
        train_test_model(data, run, overrides | CHECKPOINT_EVERY_STEP)


def count_trained_documents(events):
    return sum(event.document_count for event in events if isinstance(event, WorkerStatsEvent))


def read_losses(run):
    return [(line["epoch"], line["train_loss"], line["val_loss"]) for line in read_history(run)]
