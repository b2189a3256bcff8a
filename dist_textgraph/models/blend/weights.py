"""`BlendWeights`: each member's weight and the calibration, fitted to the validation rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.models.blend.margins import calibrate_margins, combine_margins
from dist_textgraph.models.blend.members.base import BlendMember
from dist_textgraph.models.linear.learner import compute_platt_smoothing
from dist_textgraph.training.labels import Split
from dist_textgraph.training.objective import Objective

MIN_VAL_ROW_COUNT = 150  # to fit the members' weights
MIN_Z_SCORE = 2.0  # with fewer rows, for one member to replace the fallback members
MIN_WEIGHT = 0.02
PRIOR_STRENGTH = 50
PRIOR_SCALE_PER_LOG_CLASS_COUNT = 1.3
MAX_DAMPING = 0.8
PARAMETER_BOUNDS = (-8, 8)


@dataclass(frozen=True)
class BlendWeights:
    by_member: dict[str, float]
    """The weight of each member that is used. The sum is 1."""

    scale: float = 1
    damping: float = 0

    def compute_logits(self, margins: Mapping[str, Tensor]) -> Tensor:
        """Blend each member's (rows, classes) `margins`, which have a spread of 1."""
        weighted_margins = [margins[name] * weight for name, weight in self.by_member.items()]
        return combine_margins(weighted_margins, self.scale, self.damping)

    def rescale_members(self, factors: Mapping[str, float]) -> "BlendWeights":
        """Multiply each member's weight by its factor, and normalize the sum to 1."""
        weights = {name: weight * factors[name] for name, weight in self.by_member.items()}
        total = sum(weights.values())
        return replace(self, by_member={name: weight / total for name, weight in weights.items()})


@dataclass(frozen=True)
class BlendWeightFitter:
    """Every worker receives the same global sums, and so computes the same weights."""

    margins: Mapping[str, Tensor]
    """Each member's (local validation rows, classes) held-out margins, with a spread of 1."""

    val: Split
    objective: Objective
    communicator: Communicator

    def fit(self, members: Sequence[type[BlendMember]]) -> BlendWeights:
        """Fit the weights, drop the negligible ones, and fit the calibration. A collective."""
        if self.val.global_row_count < MIN_VAL_ROW_COUNT:
            weights = self._select_fallback_weights(members)
        else:
            prior_weights = {member.name: member.prior_weight for member in members}
            weights = self._minimize_loss(prior_weights, fits_weights=True).by_member
            weights = {name: weight for name, weight in weights.items() if weight >= MIN_WEIGHT}
        return self._minimize_loss(weights, fits_weights=False)

    def _select_fallback_weights(self, members: Sequence[type[BlendMember]]) -> dict[str, float]:
        """Weight the fallback members equally, unless McNemar's test favors a single member."""
        fallback_members = [member for member in members if member.is_fallback] or members
        weights = {member.name: 1.0 for member in fallback_members}
        is_blend_correct = self._mark_correct(BlendWeights(weights).compute_logits(self.margins))
        best_z_score = MIN_Z_SCORE
        for name, margins in self.margins.items():
            is_correct = self._mark_correct(margins)
            outcomes = torch.stack([is_correct & ~is_blend_correct, is_blend_correct & ~is_correct])
            win_count, loss_count = self.communicator.all_reduce(outcomes.sum(dim=1)).tolist()
            z_score = (win_count - loss_count) / max(win_count + loss_count, 1) ** 0.5
            if z_score > best_z_score:
                weights, best_z_score = {name: 1.0}, z_score
        return weights

    def _mark_correct(self, scores: Tensor) -> Tensor:
        return self.objective.head.select_classes(scores) == self.val.targets

    def _minimize_loss(self, prior_weights: dict[str, float], fits_weights: bool) -> BlendWeights:
        """Minimize the summed validation loss plus a penalty, which more rows outweigh.

        The parameters are (a, b, u), and all start at 0:

            scale = prior_scale * exp(a),  damping = MAX_DAMPING * sigmoid(b)
            weights = softmax(ln prior + u), or the prior if not `fits_weights`
            penalty = PRIOR_STRENGTH * |weights - prior|^2 + (a^2 + b^2) / 2
        """
        communicator = self.communicator
        margins = torch.stack([self.margins[name] for name in prior_weights], dim=2).double()
        prior = communicator.to_tensor(list(prior_weights.values())) / sum(prior_weights.values())
        prior_scale = PRIOR_SCALE_PER_LOG_CLASS_COUNT * np.log(margins.shape[1]).item()
        # The Brier score tracks accuracy more closely than the log loss does.
        compute_loss = self._compute_brier_loss if fits_weights else self._compute_smoothed_loss

        def decode_parameters(parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            weights = (prior.log() + fits_weights * parameters[2:]).softmax(dim=0)
            return weights, prior_scale * parameters[0].exp(), MAX_DAMPING * parameters[1].sigmoid()

        def compute_loss_and_gradient(
            values: NDArray[np.float64],
        ) -> tuple[float, NDArray[np.float64]]:
            parameters = communicator.to_tensor(values).requires_grad_()
            weights, scale, damping = decode_parameters(parameters)
            loss = compute_loss(calibrate_margins(margins @ weights, scale, damping))
            weight_penalty = PRIOR_STRENGTH * (weights - prior).square().sum()
            penalty = weight_penalty + parameters[:2].square().sum() / 2
            local_loss = loss + penalty / communicator.world_size
            (local_gradient,) = torch.autograd.grad(local_loss, parameters)
            sums = communicator.all_reduce(torch.cat([local_loss.detach()[None], local_gradient]))
            return sums[0].item(), sums[1:].cpu().numpy()

        initial_values = np.zeros(2 + len(prior_weights))
        bounds = [PARAMETER_BOUNDS] * len(initial_values)
        result = minimize(compute_loss_and_gradient, initial_values, jac=True, bounds=bounds)
        weights, scale, damping = decode_parameters(communicator.to_tensor(result.x))
        by_member = dict(zip(prior_weights, weights.tolist(), strict=True))
        return BlendWeights(by_member, scale.item(), damping.item())

    def _compute_brier_loss(self, logits: Tensor) -> Tensor:
        indicators = self.objective.compute_indicators(self.val.targets, logits.shape[1])
        errors = self.objective.head.compute_probabilities(logits) - indicators.to(logits.dtype)
        return 2 * errors.square().sum()

    def _compute_smoothed_loss(self, logits: Tensor) -> Tensor:
        smoothing = compute_platt_smoothing(self.val)
        return self.objective.compute_loss(logits, self.val.targets, smoothing)
