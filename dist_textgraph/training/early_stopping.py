"""`TrainState`: the history of a run, its best epoch, and the rule that ends training."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from dist_textgraph.config.train import TrainSettings
from dist_textgraph.evaluation.metrics import Scores
from dist_textgraph.monitoring.events import EpochEvent
from dist_textgraph.training.checkpoint.io import CheckpointIO


@dataclass
class TrainState:
    """The field names are part of the checkpoint format."""

    best_epoch: int
    history: list[EpochEvent] = field(default_factory=list)
    best_rank: list[float] = field(default_factory=list)
    """The best epoch's sort key. Lower is better."""

    val: Scores | None = None
    """The best epoch's validation scores."""

    is_solved: bool = False
    """All validation rows are correct at a low loss, which would go on falling indefinitely."""

    @property
    def epoch_count(self) -> int:
        return len(self.history)

    def get_remaining_epochs(self, settings: TrainSettings) -> range:
        """Return the epochs that will run even if none improves, unless `is_solved` turns true."""
        last_epoch = 0 if self.is_solved else self.best_epoch + settings.patience
        return range(self.epoch_count + 1, min(settings.epochs, last_epoch) + 1)

    def should_stop(self, settings: TrainSettings) -> bool:
        return not self.get_remaining_epochs(settings)

    def update_best_epoch(
        self, val_scores: Scores | None, settings: TrainSettings, stops_early: bool
    ) -> bool:
        """Compare the last epoch of `history` with the best; return whether it is the new best."""
        epoch = self.history[-1]
        accuracy, val_loss = epoch.val_accuracy or 0, epoch.val_loss or 0
        self.is_solved = stops_early and _is_solved(epoch.train_loss, val_loss, accuracy, settings)
        sort_key = _compute_sort_key(val_loss, accuracy, settings)
        if stops_early and val_scores and self.best_rank and not _is_less(sort_key, self.best_rank):
            return False
        self.best_epoch, self.best_rank, self.val = epoch.epoch, sort_key, val_scores
        return True

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        values = checkpoint.register_value("fit", asdict(self))
        vars(self).update(values, history=[EpochEvent(**epoch) for epoch in values["history"]])


class DeviceTrainState:
    """Makes the decisions of `TrainState.update_best_epoch` without synchronizing with the host.

    The inputs are 0-dim float64 tensors, so both classes compare the same values.
    """

    def __init__(self, state: TrainState, settings: TrainSettings, device: str) -> None:
        self._settings = settings
        best_key = state.best_rank or [math.inf, math.inf]
        self._best_key = list(torch.tensor(best_key, dtype=torch.float64, device=device))
        self._is_solved = torch.tensor(state.is_solved, device=device)

    def update_best_epoch(self, train_loss: Tensor, val_loss: Tensor, accuracy: Tensor) -> Tensor:
        """Return whether the epoch is the new best. Epochs after a solved one are discarded."""
        sort_key = _compute_sort_key(val_loss, accuracy, self._settings)
        is_best = _is_less(sort_key, self._best_key) & ~self._is_solved
        for value, best_value in zip(sort_key, self._best_key, strict=True):
            torch.where(is_best, value, best_value, out=best_value)
        self._is_solved |= _is_solved(train_loss, val_loss, accuracy, self._settings)
        return is_best


# The following rules use only operators that floats and tensors share.


def _compute_sort_key(val_loss: Any, accuracy: Any, settings: TrainSettings) -> list[Any]:
    return [accuracy * (-1 if settings.judge_by == "accuracy" else 0), val_loss]


def _is_less(key: Sequence[Any], other_key: Sequence[Any]) -> Any:
    return (key[0] < other_key[0]) | (key[0] == other_key[0]) & (key[1] < other_key[1])


def _is_solved(train_loss: Any, val_loss: Any, accuracy: Any, settings: TrainSettings) -> Any:
    return (accuracy == 1) & (train_loss < settings.solved_loss) & (val_loss < settings.solved_loss)
