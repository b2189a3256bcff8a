"""The events that a job publishes, and the listeners in this process that receive them."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

STATUS_INTERVAL_SECONDS = 1


@dataclass(frozen=True)
class StageProgressEvent:
    stage: str
    completed_count: int
    total_count: int | None


@dataclass(frozen=True)
class TrainingStartedEvent:
    """The workers have started or restarted training."""

    model: str
    engine: str | None
    worker_count: int
    history: list["EpochEvent"]
    """The epochs restored from a checkpoint."""


@dataclass(frozen=True)
class EpochEvent:
    """One line of history.jsonl."""

    epoch: int
    train_loss: float
    val_loss: float | None
    val_accuracy: float | None
    val_macro_f1: float | None
    seconds: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.train_loss + (self.val_loss or 0))

    def __str__(self) -> str:
        summary = f"epoch {self.epoch}, loss {self.train_loss:.4f}"
        if self.val_accuracy is None:
            return summary
        return f"{summary}, val loss {self.val_loss:.4f}, val accuracy {self.val_accuracy:.2%}"


@dataclass(frozen=True)
class WorkerStatsEvent:
    """One worker's activity since its previous `WorkerStatsEvent`."""

    rank: int
    document_count: float
    phase_seconds: dict[str, float]
    memory_bytes: dict[str, int]
    """The current memory usage, by device type."""


@dataclass(frozen=True)
class BankSwitchedEvent:
    version: int


@dataclass(frozen=True)
class CheckpointEvent:
    is_saved: bool
    seconds: float


@dataclass(frozen=True)
class RestartEvent:
    role: str


@dataclass(frozen=True)
class RunFinishedEvent:
    metrics: Mapping[str, Any]


Event = (
    StageProgressEvent
    | TrainingStartedEvent
    | EpochEvent
    | WorkerStatsEvent
    | BankSwitchedEvent
    | CheckpointEvent
    | RestartEvent
    | RunFinishedEvent
    | str
)
"""A string is a status message from within a long epoch."""

Listener = Callable[[Event], None]

_listeners: list[Listener] = []


def publish_event(event: Event) -> None:
    for listener in _listeners:
        listener(event)


@contextmanager
def register_listener(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def ignore_event(event: Event) -> None:
    """The listener for ranks whose events would duplicate those of rank 0."""


@dataclass
class ThrottledStatusReporter:
    """Emits at most one status message per `STATUS_INTERVAL_SECONDS`, and drops the others."""

    emit: Listener
    last_emit_time: float = 0

    def __call__(self, status: str) -> None:
        if time.monotonic() - self.last_emit_time > STATUS_INTERVAL_SECONDS:
            self.last_emit_time = time.monotonic()
            self.emit(status)
