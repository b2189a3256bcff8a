"""Y = A X, for a CSR matrix A (rows, columns) and a dense X (columns, width)."""

from typing import Any

import numba
import numpy as np
from numba import prange
from numba.extending import register_jitable
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.jit import jit_parallel
from dist_textgraph.kernels.cpu.simd import LANE_COUNT, sum_weighted_rows
from dist_textgraph.runtime.allocation import allocate_aligned

PANEL_WIDTH = 4 * LANE_COUNT
"""Columns of X per pass: few enough that the rows of frequent words stay in cache."""
ROWS_PER_STRIPE = 16
"""Stripes of rows go to threads round-robin, because the long rows are adjacent."""
MIN_ENTRIES_PER_COLUMN = 6
"""Below this reuse of each row of X, packing X into panels costs more than it saves."""


class SparseProduct:
    def __init__(self, matrix: csr_array) -> None:
        self._row_count, self._column_count = matrix.shape
        self._is_packing_faster = matrix.nnz >= MIN_ENTRIES_PER_COLUMN * self._column_count
        self._csr_arrays = (
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float32, copy=False),
        )

    def __call__(self, dense: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return Y, as a view of an array whose width is padded to whole SIMD vectors."""
        width = dense.shape[1]
        output = allocate_aligned(self._row_count, -(-width // LANE_COUNT) * LANE_COUNT)
        if self._is_packing_faster or width % LANE_COUNT:
            panel = allocate_aligned(self._column_count * min(PANEL_WIDTH, output.shape[1]))
            _multiply_by_panels(*self._csr_arrays, dense, output, panel, numba.get_num_threads())
        else:
            _multiply_by_rows(*self._csr_arrays, dense, output)
        return output[:, :width]


@jit_parallel
def _multiply_by_panels(
    offsets: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    dense: NDArray[np.float32],
    output: NDArray[np.float32],
    panel: NDArray[np.float32],
    thread_count: int,
) -> None:
    for first_column in range(0, output.shape[1], PANEL_WIDTH):
        width = min(PANEL_WIDTH, output.shape[1] - first_column)
        unpadded_width = min(width, dense.shape[1] - first_column)
        for source in prange(len(dense)):
            values, packed = dense[source, first_column:], panel[source * width :]
            for column in range(unpadded_width):
                packed[column] = values[column]
            for column in range(unpadded_width, width):
                packed[column] = 0
        for thread in prange(thread_count):
            row_step = thread_count * ROWS_PER_STRIPE
            for first_row in range(thread * ROWS_PER_STRIPE, len(output), row_step):
                for row in range(first_row, min(first_row + ROWS_PER_STRIPE, len(output))):
                    start, stop, vector_count = offsets[row], offsets[row + 1], width // LANE_COUNT
                    _sum_panel_rows(
                        output[row, first_column:],
                        panel,
                        columns[start:],
                        weights[start:stop],
                        vector_count,
                        vector_count,
                    )


@jit_parallel
def _multiply_by_rows(
    offsets: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    dense: NDArray[np.float32],
    output: NDArray[np.float32],
) -> None:
    flat_dense, stride = dense.reshape(-1), dense.shape[1] // LANE_COUNT
    for row in prange(len(output)):
        start, stop = offsets[row], offsets[row + 1]
        for first_column in range(0, dense.shape[1], PANEL_WIDTH):
            _sum_panel_rows(
                output[row, first_column:],
                flat_dense[first_column:],
                columns[start:],
                weights[start:stop],
                stride,
                stride - first_column // LANE_COUNT,
            )


@register_jitable(inline="always")
def _sum_panel_rows(
    output: Any, panel: Any, columns: Any, weights: Any, stride: int, vector_count: int
) -> None:
    """Call `sum_weighted_rows` with min(vector_count, 4) as a compile-time constant."""
    if vector_count >= 4:
        sum_weighted_rows(output, panel, columns, weights, stride, 4)
    elif vector_count == 3:
        sum_weighted_rows(output, panel, columns, weights, stride, 3)
    elif vector_count == 2:
        sum_weighted_rows(output, panel, columns, weights, stride, 2)
    else:
        sum_weighted_rows(output, panel, columns, weights, stride, 1)
