"""`TrainingController`: the step boundaries at which workers report, checkpoint and stop."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeVar

import psutil
import torch
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.errors import JobInterruptedError
from dist_textgraph.monitoring.events import (
    CheckpointEvent,
    Event,
    Listener,
    WorkerStatsEvent,
    ignore_event,
)
from dist_textgraph.training.checkpoint.io import CheckpointIO, StateHandler
from dist_textgraph.training.checkpoint.manager import CheckpointManager

STATS_INTERVAL_SECONDS = 1
DEFAULT_CHECKPOINT_INTERVAL_SECONDS = 60
MAX_CHECKPOINT_TIME_FRACTION = 0.02

Batch = TypeVar("Batch")


class _Action(IntEnum):
    """Rank 0's decision at a boundary. The other ranks add CONTINUE, which is zero."""

    CONTINUE = 0
    SAVE = 1
    STOP = 2


@dataclass
class TrainingController:
    communicator: Communicator
    emit: Listener = ignore_event
    report_status: Callable[[str], None] = ignore_event
    """Shows the user the progress within a long epoch."""

    checkpoints: CheckpointManager | None = None
    checkpoint_interval_seconds: float | None = None
    is_stopping: Callable[[], bool] = bool

    completed_step_count: int = field(default=0, init=False)
    """The steps done in the current epoch."""

    trained_document_count: float = field(default=0, init=False)
    """The documents that this worker has trained on since its last `WorkerStatsEvent`."""

    def __post_init__(self) -> None:
        # float64, so that a checkpoint's JSON restores the sum exactly.
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=self.communicator.device)
        self._state_handler: StateHandler | None = None
        self._last_stats_time = self._next_checkpoint_time = 0.0

    def restore_checkpoint(self, state_handler: StateHandler) -> bool:
        """Load the newest checkpoint through `state_handler`, and return whether there was one.

        Later checkpoints are saved through the same handler.
        """
        self._state_handler = state_handler
        is_restored = bool(self.checkpoints and self.checkpoints.restore(self._save_or_load_state))
        self._schedule_checkpoint()
        return is_restored

    def run_steps(
        self,
        epoch: int,
        step_count: int,
        remaining_batches: Iterable[Batch],
        train_step: Callable[[Batch, int], Tensor],
    ) -> float:
        """Run the rest of an epoch; return the loss summed over all its steps and all workers.

        `remaining_batches` starts at `completed_step_count`. `train_step` takes a batch and the
        step's index in the whole run, and returns this worker's summed loss.
        """
        for batch in remaining_batches:
            self.report_status(f"epoch {epoch}, step {self.completed_step_count + 1}/{step_count}")
            global_step = (epoch - 1) * step_count + self.completed_step_count
            self._loss_sum += train_step(batch, global_step)
            self.completed_step_count += 1
            if self.completed_step_count < step_count:
                self.handle_step_boundary()
        loss_sum = self.communicator.all_reduce(self._loss_sum).item()
        self._loss_sum.zero_()
        self.completed_step_count = 0
        return loss_sum

    def handle_step_boundary(self) -> None:
        """Save a checkpoint or raise `JobInterruptedError` if rank 0 decides so. A collective."""
        if time.monotonic() - self._last_stats_time > STATS_INTERVAL_SECONDS:
            self.emit_worker_stats()
        if not (self.checkpoints and self._state_handler):
            return
        action = self._decide_action()
        if action is _Action.CONTINUE:
            return
        is_saved = self._save_checkpoint(self.checkpoints)
        if action is _Action.STOP:
            outcome = "at a checkpoint" if is_saved else "without a new checkpoint"
            raise JobInterruptedError(f"stopped {outcome}; the same command resumes the run")

    def handle_final_boundary(self) -> None:
        """After the last epoch, save a checkpoint if the run was long enough to have any."""
        if self.checkpoints and self.checkpoints.valid_checkpoints:
            self._next_checkpoint_time = 0
        self.handle_step_boundary()

    def raise_if_stopping(self) -> None:
        """Stop without a checkpoint, during work that no checkpoint covers. A collective."""
        if self.communicator.all_reduce_counts(self.communicator.rank == 0 and self.is_stopping()):
            raise JobInterruptedError(
                "stopped while fitting a linear model; the same command finishes the run"
            )

    def emit_from_rank_zero(self, event: Event) -> None:
        """Emit an event that is the same on every rank, once."""
        if self.communicator.rank == 0:
            self.emit(event)

    def emit_worker_stats(self) -> None:
        communicator = self.communicator
        memory_bytes = {"cpu": psutil.Process().memory_info().rss}
        if communicator.device != "cpu":
            memory_bytes["cuda"] = torch.cuda.memory_reserved(communicator.device)
        seconds = communicator.timer.collect_seconds()
        self.emit(
            WorkerStatsEvent(communicator.rank, self.trained_document_count, seconds, memory_bytes)
        )
        self.trained_document_count, self._last_stats_time = 0, time.monotonic()

    def _decide_action(self) -> _Action:
        action = _Action.CONTINUE
        if self.communicator.rank == 0:
            if self.is_stopping():
                action = _Action.STOP
            elif time.monotonic() >= self._next_checkpoint_time:
                action = _Action.SAVE
        if self.communicator.world_size == 1:
            return action
        return _Action(int(self.communicator.all_reduce_counts(int(action))))

    def _save_checkpoint(self, checkpoints: CheckpointManager) -> bool:
        start_time = time.monotonic()
        with self.communicator.timer("checkpoint"):
            is_saved = checkpoints.save(self._save_or_load_state)
        seconds = time.monotonic() - start_time
        self._schedule_checkpoint(seconds if is_saved else 0)
        self.emit_from_rank_zero(CheckpointEvent(is_saved, seconds))
        return is_saved

    def _schedule_checkpoint(self, save_seconds: float = 0) -> None:
        default_interval = max(
            DEFAULT_CHECKPOINT_INTERVAL_SECONDS, save_seconds / MAX_CHECKPOINT_TIME_FRACTION
        )
        interval = self.checkpoint_interval_seconds or default_interval
        self._next_checkpoint_time = time.monotonic() + interval

    def _save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        assert self._state_handler
        self.completed_step_count = checkpoint.register_value("step", self.completed_step_count)
        global_loss_sum = self.communicator.all_reduce(self._loss_sum.clone()).item()
        global_loss_sum = checkpoint.register_value("loss", global_loss_sum)
        self._loss_sum.fill_(global_loss_sum if self.communicator.rank == 0 else 0)
        self._state_handler(checkpoint)
