"""Adam's arithmetic (Kingma and Ba, 2015), shared by the CPU and reference back ends."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from torch import Tensor

from dist_textgraph.kernels.backend import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON

_MEAN_RATE, _SQUARE_RATE, _HALF = map(np.float32, (1 - ADAM_BETA1, 1 - ADAM_BETA2, 0.5))


def compute_step_sizes(steps: Tensor, learning_rate: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return the bias-corrected step size and epsilon for each step count in `steps`."""
    correction = (1 - ADAM_BETA2**steps).sqrt()
    step_sizes = learning_rate * correction / (1 - ADAM_BETA1**steps)
    return step_sizes.float(), (ADAM_EPSILON * correction).float()


@register_jitable(error_model="numpy")
def compute_update(
    weight: Any, mean: Any, square: Any, gradient: Any, step_size: Any, epsilon: Any
) -> tuple[Any, Any, Any]:
    """Return the new weight, mean and square. The arguments are numba scalars or tensors."""
    mean = mean + (gradient - mean) * _MEAN_RATE
    square = square + (gradient * gradient - square) * _SQUARE_RATE
    return weight - step_size * mean / (square**_HALF + epsilon), mean, square
