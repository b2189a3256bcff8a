"""`BlendLearner`: trains one member by epochs, then fits the others and blends them all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.evaluation.run_metrics import MemberScores
from dist_textgraph.models.blend.margins import compute_spread
from dist_textgraph.models.blend.members.base import EpochMember
from dist_textgraph.models.blend.members.registry import EPOCH_MEMBER
from dist_textgraph.models.blend.scorer import CALIBRATION_KEY
from dist_textgraph.models.blend.selection import create_members
from dist_textgraph.models.blend.weights import MIN_VAL_ROW_COUNT, BlendWeightFitter
from dist_textgraph.models.linear.learner import select_solver_context
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import AsynchronousLearner, Learner


@contextmanager
def open_blend_learner(context: TrainingContext) -> Iterator[Learner]:
    with EPOCH_MEMBER.open_learner(context) as learner:
        yield BlendLearner(context, EPOCH_MEMBER(context, learner))


class BlendLearner(Learner):
    """logits = calibrate(sum over members m of weight_m * margins_m / spread_m).

    Until `finalize_model`, it delegates to the learner of `epoch_member`.
    """

    def __init__(self, context: TrainingContext, epoch_member: EpochMember) -> None:
        self.context, self._epoch_member = context, epoch_member
        self._epoch_learner = epoch_member.learner
        self._logits: Tensor | None = None

    def train_epoch(self, epoch: int) -> float | None:
        return self._epoch_learner.train_epoch(epoch)

    def get_asynchronous_learner(self) -> AsynchronousLearner | None:
        return self._epoch_learner.get_asynchronous_learner()

    def compute_logits(self, rows: Tensor) -> Tensor:
        if self._logits is None:
            return self._epoch_learner.compute_logits(rows)
        return self._logits[rows]

    def record_best_epoch(self) -> None:
        self._epoch_learner.record_best_epoch()

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        self._epoch_learner.save_or_load_state(checkpoint)

    def finalize_model(self) -> None:
        """Fit the weights to held-out margins, and then refit the members to all labels."""
        context = select_solver_context(self.context)
        val, test, communicator = context.labels.val, context.labels.test, context.communicator
        # Creating a member may save a checkpoint, so it precedes restoring the best epoch.
        members = [self._epoch_member, *create_members(context)]
        self.members = {member.name: member for member in members}

        margins = {
            member.name: member.compute_held_out_margins().to(context.device) for member in members
        }
        self._spreads = {name: compute_spread(margins[name], communicator) for name in margins}
        val_margins = self._normalize_margins({name: margins[name][val.rows] for name in margins})
        fitter = BlendWeightFitter(val_margins, val, context.objective, communicator)
        self.weights = fitter.fit([type(member) for member in members])
        self.val_logits = self.weights.compute_logits(val_margins).to(self.context.device)

        if val.global_row_count:
            for member in members:
                margins[member.name] = member.compute_final_margins().to(context.device)
        logits = self.weights.compute_logits(self._normalize_margins(margins))
        self._logits = logits.to(self.context.device)
        self._member_scores = {
            name: MemberScores(
                share=self.weights.by_member.get(name, 0),
                val=context.compute_scores(val, val_margins[name]),
                test=context.compute_scores(test, margins[name][test.rows]),
            )
            for name in margins
        }

    def _normalize_margins(self, margins: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: values / self._spreads[name] for name, values in margins.items()}

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        masks = [self.members[name].find_rows_with_features() for name in self.weights.by_member]
        return np.logical_or.reduce(masks)

    def get_extra_metrics(self) -> dict[str, Any]:
        choices = [text for member in self.members.values() for text in member.describe_choices()]
        metrics: dict[str, Any] = {
            "parts": self._member_scores,
            "choices": [*choices, self._describe_weights()],
        }
        for name, member in self.members.items():
            metrics.update(member.get_extra_metrics())
            if member.is_baseline:
                scores = self._member_scores[name]
                metrics["linear"] = {"val": scores["val"], "test": scores["test"]}
        return metrics

    def _describe_weights(self) -> str:
        weights, row_count = self.weights.by_member, self.context.labels.val.global_row_count
        summary = ", ".join(f"{name} {weight:.0%}" for name, weight in weights.items())
        if len(weights) == 1:
            summary = f"the {next(iter(weights))} member alone"
        if row_count < MIN_VAL_ROW_COUNT:
            return f"With only {row_count} validation rows, the blend fell back to {summary}."
        return f"The blend, fitted on {row_count:,} validation rows, is {summary}."

    def export_model(self) -> ModelState:
        """Export the members that have a weight, each multiplied by its weight for unseen text."""
        weights = self.weights.rescale_members(
            {name: member.unseen_text_factor for name, member in self.members.items()}
        )
        arrays = {CALIBRATION_KEY: np.array([weights.scale, weights.damping], np.float32)}
        state = ModelState(self.context.model, self.context.labels.classes, {}, arrays)
        for name, weight in weights.by_member.items():
            self.members[name].export_state(state, weight / self._spreads[name])
        return state
