"""`Learner`: the interface between the training loop and a model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.training.checkpoint.io import CheckpointIO


class Learner(ABC):
    """One worker's replica or shard of a model in training.

    Every method may run collectives, so all workers call the same methods in the same order. A
    model that takes several steps in an epoch runs them with `TrainingController.run_steps`.
    """

    stops_early = True
    """Whether validation scores end training and select the epoch. If not, the last is selected."""

    warmup_epochs = 0
    """The number of initial epochs that train only part of the model, and are never selected."""

    val_logits: Tensor | None = None
    """If `finalize_model` fits the validation rows, their logits from before that fit."""

    @abstractmethod
    def train_epoch(self, epoch: int) -> float | None:
        """Train one epoch, counted from 1. Return the global mean loss, or None if converged."""

    @abstractmethod
    def compute_logits(self, rows: Tensor) -> Tensor:
        """Return (rows, classes) logits for ascending local rows, with no dropout or gradient."""

    @abstractmethod
    def record_best_epoch(self) -> None:
        """Snapshot the model, because the epoch that just ended is the best so far."""

    @abstractmethod
    def finalize_model(self) -> None:
        """Make the best epoch's snapshot the final model."""

    @abstractmethod
    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        """Register all state that training resumes from. Called at any step boundary."""

    @abstractmethod
    def export_model(self) -> ModelState:
        """Return the state that the model's `Scorer` needs. Rank 0's result is saved."""

    def find_rows_with_features(self) -> NDArray[np.bool_] | None:
        """Return a mask of the local rows in which the final model knows some feature.

        The other rows get the class prior. None stands for every row that has text.
        """
        return None

    def get_extra_metrics(self) -> dict[str, Any]:
        """Return the final model's additional entries for metrics.json."""
        return {}

    def get_asynchronous_learner(self) -> "AsynchronousLearner | None":
        """Return a learner that can run this one's epochs without host synchronization."""
        return None


class AsynchronousLearner(Learner):
    """A full-batch learner with early stopping and no warm-up, whose epoch can be a CUDA graph.

    `enqueue_epoch`, `compute_logits` and `record_best_epoch_if` must not synchronize with the
    host, and must update in place all tensors that outlive an epoch.
    """

    @abstractmethod
    def create_epoch_inputs(self, epochs: range) -> Tensor:
        """Return a device tensor with a row for each epoch: all that depends on its number."""

    @abstractmethod
    def enqueue_epoch(self, inputs: Tensor) -> Tensor:
        """Train one epoch from its row of inputs, and return the global mean loss."""

    @abstractmethod
    def record_best_epoch_if(self, is_best: Tensor) -> None:
        """Snapshot the model if the 0-dim boolean tensor `is_best` is true."""

    def get_asynchronous_learner(self) -> "AsynchronousLearner":
        return self
