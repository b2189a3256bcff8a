"""Linear SVMs by truncated Newton steps (Keerthi and DeCoste, 2005), for several classes at once.

With X the (rows, features) matrix, y a class's signs and C the cost:

    slack      s = y * max(0, 1 - y * Xw)
    gradient   g = w - 2C X^T s
    Hessian    H = I + 2C X^T diag(s != 0) X

Rows are sharded and weights are replicated, so workers exchange only (features, classes) sums.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.ops.sparse import SparseMatrix

GRADIENT_TOLERANCE = 3e-5  # relative to the norm of the class's first gradient
RESIDUAL_TOLERANCE = 0.2  # relative to the norm of the current gradient
MAX_CONJUGATE_GRADIENT_STEP_COUNT = 50
LINE_SEARCH_STEP_COUNT = 4


def compute_slack(signs: Tensor, margins: Tensor) -> Tensor:
    """Return the signed distance to the target margin, which is zero for rows beyond it."""
    return signs * (1 - signs * margins).relu_()


@dataclass(frozen=True)
class TruncatedNewtonSolver:
    communicator: Communicator
    features: SparseMatrix

    signs: Tensor
    """(rows, classes): 1 if the row has the class, and -1 otherwise."""

    cost: float

    def update_weight(self, weight: Tensor, initial_norm: Tensor) -> bool:
        """Take one step on (features, classes) `weight` in place, or return False if converged.

        `initial_norm` is the norm of each class's first gradient. If zero, it is set in place.
        """
        margins = self.features.multiply(weight)
        slack = compute_slack(self.signs, margins)
        negative_gradient = self._multiply_transposed(slack) - weight
        norm = _dot_columns(negative_gradient, negative_gradient).sqrt()
        if not initial_norm.any():
            initial_norm.copy_(norm)
        if not (is_unsolved := norm > GRADIENT_TOLERANCE * initial_norm).any():
            return False
        direction = self._solve_direction(negative_gradient * is_unsolved, (slack != 0).float())
        weight += direction * self._search_step_size(weight, margins, direction)
        return True

    def _multiply_transposed(self, row_values: Tensor) -> Tensor:
        """Return 2C X^T `row_values`, summed over the workers."""
        return self.communicator.all_reduce(self.features.T.multiply(2 * self.cost * row_values))

    def _solve_direction(self, residual: Tensor, active_mask: Tensor) -> Tensor:
        """Solve H d = `residual` for each class by conjugate gradients. Overwrites `residual`."""
        direction, search = torch.zeros_like(residual), residual.clone()
        squared_norm = _dot_columns(residual, residual)
        threshold = squared_norm * RESIDUAL_TOLERANCE**2
        for _ in range(MAX_CONJUGATE_GRADIENT_STEP_COUNT):
            if (squared_norm <= threshold).all():
                break
            active_margins = active_mask * self.features.multiply(search)
            hessian_product = self._multiply_transposed(active_margins).add_(search)
            step_size = _divide_or_zero(squared_norm, _dot_columns(search, hessian_product))
            direction.addcmul_(search, step_size)
            residual.addcmul_(hessian_product, -step_size)
            squared_norm, previous_squared_norm = _dot_columns(residual, residual), squared_norm
            beta = _divide_or_zero(squared_norm, previous_squared_norm)
            torch.addcmul(residual, search, beta, out=search)
        return direction

    def _search_step_size(self, weight: Tensor, margins: Tensor, direction: Tensor) -> Tensor:
        """Minimize the objective along `direction`, where it is piecewise quadratic, by Newton."""
        margin_change = self.features.multiply(direction)
        penalty_slope = _dot_columns(weight, direction)
        penalty_curvature = _dot_columns(direction, direction)
        step_size = torch.ones_like(penalty_curvature)
        for _ in range(LINE_SEARCH_STEP_COUNT):
            slack = compute_slack(self.signs, margins + step_size * margin_change)
            local_sums = [
                _dot_columns(slack, margin_change),
                _dot_columns(margin_change * (slack != 0), margin_change),
            ]
            sums = self.communicator.all_reduce(torch.stack(local_sums))
            loss_descent, loss_curvature = 2 * self.cost * sums
            slope = penalty_slope + step_size * penalty_curvature - loss_descent
            step_size -= _divide_or_zero(slope, penalty_curvature + loss_curvature)
        return step_size


def _dot_columns(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(dim=0)


def _divide_or_zero(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The denominator is zero for a class that has converged."""
    return torch.where(denominator > 0, numerator / denominator, 0)
