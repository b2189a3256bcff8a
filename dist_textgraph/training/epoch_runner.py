"""`EpochRunner`: training and validating epochs, one at a time or in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_textgraph.evaluation.metrics import Scores, compute_scores
from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.early_stopping import DeviceTrainState, TrainState
from dist_textgraph.training.learner import AsynchronousLearner, Learner

MAX_EPOCHS_PER_BATCH = 10
"""Limits the delay of progress reports, checkpoints and interrupts."""


class EpochResult(NamedTuple):
    train_loss: float
    val_loss: float | None = None
    val_scores: Scores | None = None


class EpochRunner(ABC):
    @abstractmethod
    def run_epochs(self, epochs: range) -> list[EpochResult]:
        """Train and validate the first one or more of `epochs`, or none if the model converged."""

    @abstractmethod
    def record_best_epoch(self) -> None:
        """Make sure that the learner has a snapshot of an epoch that was the best so far."""


def create_epoch_runner(
    learner: Learner, context: TrainingContext, state: TrainState
) -> EpochRunner:
    asynchronous_learner = learner.get_asynchronous_learner()
    if asynchronous_learner and context.device != "cpu" and context.labels.val.global_row_count:
        return BatchedEpochRunner(asynchronous_learner, context, state)
    return SequentialEpochRunner(learner, context)


class SequentialEpochRunner(EpochRunner):
    """Reads each epoch's metrics before the next epoch starts."""

    def __init__(self, learner: Learner, context: TrainingContext) -> None:
        self._learner, self._context = learner, context

    def run_epochs(self, epochs: range) -> list[EpochResult]:
        val = self._context.labels.val
        train_loss = self._learner.train_epoch(epochs[0])
        if train_loss is None:
            return []
        if not val.global_row_count:
            return [EpochResult(train_loss)]
        val_loss, logits = _validate_model(self._learner, self._context)
        return [EpochResult(train_loss, val_loss.item(), self._context.compute_scores(val, logits))]

    def record_best_epoch(self) -> None:
        self._learner.record_best_epoch()


class BatchedEpochRunner(EpochRunner):
    """Enqueues several epochs on a GPU, and then reads all their metrics at once.

    The device selects and snapshots the best epoch. On a single worker, training, validation and
    the snapshot are one CUDA graph.
    """

    def __init__(
        self, learner: AsynchronousLearner, context: TrainingContext, state: TrainState
    ) -> None:
        self._learner, self._context = learner, context
        self._run_epoch: Callable[[Tensor], Tensor] = _DeviceEpoch(
            learner, context, DeviceTrainState(state, context.train, context.device)
        )
        if context.communicator.world_size == 1:
            self._run_epoch = CapturedFunction(self._run_epoch, context.device)

    def run_epochs(self, epochs: range) -> list[EpochResult]:
        context, epochs = self._context, epochs[:MAX_EPOCHS_PER_BATCH]
        inputs = self._learner.create_epoch_inputs(epochs)
        # A CUDA graph overwrites its output at the next replay.
        records = torch.stack([self._run_epoch(row).clone() for row in inputs]).cpu().numpy()
        context.controller.trained_document_count += len(epochs) * len(context.labels.train.rows)
        all_counts = records[:, 2:].astype(np.int64).reshape(len(epochs), 3, -1)
        return [
            EpochResult(train_loss, val_loss, compute_scores(counts, context.labels.label_names))
            for (train_loss, val_loss), counts in zip(
                records[:, :2].tolist(), all_counts, strict=True
            )
        ]

    def record_best_epoch(self) -> None:
        """The device has already taken the snapshot."""


@dataclass(frozen=True)
class _DeviceEpoch:
    """Trains, validates and snapshots without synchronizing with the host."""

    learner: AsynchronousLearner
    context: TrainingContext
    state: DeviceTrainState

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return the float64 training loss, validation loss and flattened validation counts."""
        train_loss = self.learner.enqueue_epoch(inputs)
        val_loss, logits = _validate_model(self.learner, self.context)
        losses = torch.stack([train_loss, val_loss]).double()
        counts = self._count_predictions(logits)
        row_count, _, correct_count = counts.sum(dim=1)
        accuracy = correct_count / row_count
        is_best = self.state.update_best_epoch(losses[0], losses[1], accuracy)
        self.learner.record_best_epoch_if(is_best)
        return torch.cat([losses, counts.flatten()])

    def _count_predictions(self, logits: Tensor) -> Tensor:
        """Return the global `count_class_predictions`. `torch.bincount` would synchronize."""
        labels, y_pred = self.context.labels, self.context.objective.head.select_classes(logits)
        y_true = labels.val.targets
        increments = logits.new_ones(3, len(logits), dtype=torch.float64)
        increments[2] = y_true == y_pred
        counts = increments.new_zeros(3, len(labels.label_names))
        counts.scatter_add_(1, torch.stack([y_true, y_pred, y_true]), increments)
        return self.context.communicator.all_reduce(counts)


def _validate_model(learner: Learner, context: TrainingContext) -> tuple[Tensor, Tensor]:
    """Return the global mean validation loss, and the logits of the local validation rows."""
    val = context.labels.val
    logits = learner.compute_logits(val.rows)
    loss_sum = context.communicator.all_reduce(context.objective.compute_loss(logits, val.targets))
    return loss_sum / val.global_row_count, logits
