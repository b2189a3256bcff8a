"""Adam on selected rows of a matrix, in one pass."""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from dist_textgraph.kernels.adam_update import compute_update
from dist_textgraph.kernels.cpu.jit import jit_parallel


@jit_parallel
def update_rows(
    weight: NDArray[np.float32],
    mean: NDArray[np.float32],
    square: NDArray[np.float32],
    gradient: NDArray[np.float32],
    step_sizes: NDArray[np.float32],
    epsilons: NDArray[np.float32],
    rows: NDArray[np.int64],
) -> None:
    """Update `rows` in place. `gradient`, `step_sizes` and `epsilons` are indexed like `rows`."""
    for index in prange(len(rows)):
        row, step_size, epsilon = rows[index], step_sizes[index], epsilons[index]
        weights, means, squares, gradients = weight[row], mean[row], square[row], gradient[index]
        for column in range(len(gradients)):
            weights[column], means[column], squares[column] = compute_update(
                weights[column],
                means[column],
                squares[column],
                gradients[column],
                step_size,
                epsilon,
            )
