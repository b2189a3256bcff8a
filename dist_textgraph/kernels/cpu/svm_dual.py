"""Linear SVMs by dual coordinate descent (Hsieh et al., 2008), in blocks of 16 classes."""

from collections.abc import Callable

import numpy as np
from numba import prange
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.jit import jit_parallel
from dist_textgraph.kernels.cpu.simd import LANE_COUNT, add_outer_product, sum_weighted_rows
from dist_textgraph.runtime.allocation import allocate_aligned

FloatArray = NDArray[np.float32]

VECTOR_COUNT = 2
BLOCK_WIDTH = VECTOR_COUNT * LANE_COUNT  # one feature's weights for a block fill a cache line
MARGIN_TOLERANCE = 1e-3
MAX_SWEEP_COUNT = 1000


def solve_svm_dual(
    vectors: csr_array,
    targets: NDArray[np.int64],
    class_count: int,
    cost: float,
    before_sweep: Callable[[int], None],
) -> FloatArray:
    """Return the one-versus-rest weights, (features, classes), for the squared hinge loss.

    `vectors` is (rows, features) and has no empty row. `before_sweep` receives the sweep number.
    """
    (row_count, feature_count), block_count = vectors.shape, -(-class_count // BLOCK_WIDTH)
    weights = allocate_aligned(block_count, feature_count * BLOCK_WIDTH)
    duals = allocate_aligned(block_count, row_count * BLOCK_WIDTH)
    weights[:] = duals[:] = 0
    matrix = (vectors.indptr.astype(np.int64), vectors.indices, vectors.data)
    ridge, errors = np.float32(0.5 / cost), np.full(block_count, np.inf)
    step_sizes = 1 / (np.add.reduceat(vectors.data**2, vectors.indptr[:-1]) + ridge)
    generator = np.random.default_rng(0)
    for sweep in range(1, MAX_SWEEP_COUNT + 1):
        if not len(unsolved := np.flatnonzero(errors > MARGIN_TOLERANCE)):
            break
        before_sweep(sweep)
        order = generator.permutation(row_count)
        _run_sweep(
            matrix, targets, class_count, ridge, step_sizes, order, unsolved, weights, duals, errors
        )
    *full_blocks, last_block = weights.reshape(block_count, feature_count, BLOCK_WIDTH)
    return np.hstack([*full_blocks, last_block[:, : class_count - len(full_blocks) * BLOCK_WIDTH]])


@jit_parallel
def _run_sweep(
    matrix: tuple[NDArray[np.int64], NDArray[np.int32], FloatArray],
    targets: NDArray[np.int64],
    class_count: int,
    ridge: np.float32,
    step_sizes: FloatArray,
    row_order: NDArray[np.int64],
    unsolved_blocks: NDArray[np.int64],
    weights: FloatArray,
    duals: FloatArray,
    errors: NDArray[np.float64],
) -> None:
    """Update each dual once. A dual includes its row's sign, so weights = matrix^T duals."""
    offsets, columns, values = matrix
    zero, one = np.float32(0), np.float32(1)
    for index in prange(len(unsolved_blocks)):
        block = unsolved_blocks[index]
        weight, max_error = weights[block], zero
        margins, changes = np.zeros(BLOCK_WIDTH, "f4"), np.zeros(BLOCK_WIDTH, "f4")
        for row in row_order:
            start = offsets[row]
            features, dual = values[start : offsets[row + 1]], duals[block, row * BLOCK_WIDTH :]
            sum_weighted_rows(
                margins, weight, columns[start:], features, VECTOR_COUNT, VECTOR_COUNT
            )
            step_size, max_change = step_sizes[row], zero
            target_lane = targets[row] - block * BLOCK_WIDTH
            for lane in range(min(BLOCK_WIDTH, class_count - block * BLOCK_WIDTH)):
                sign = one if lane == target_lane else -one
                unclipped = dual[lane] + step_size * (sign - margins[lane] - ridge * dual[lane])
                changes[lane] = sign * max(sign * unclipped, zero) - dual[lane]
                dual[lane] += changes[lane]
                max_change = max(max_change, abs(changes[lane]))
            if max_change:
                add_outer_product(weight, columns[start:], features, changes, VECTOR_COUNT)
                max_error = max(max_error, max_change / step_size)
        errors[block] = max_error
