"""Construction and filtering of CSR matrices, with as few copies as possible."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.jit import jit_serial

MAX_COLUMNS_PER_ENTRY = 16
"""Up to this ratio, `compact_columns` is faster with a lookup table than with a sort."""


class AxisMapping(NamedTuple):
    """The output index and the scale of each row or column of a block. Row index -1 omits a row."""

    indices: NDArray[np.int64]
    scales: NDArray[np.float32]

    def select(self, selection: slice | NDArray[np.int64]) -> "AxisMapping":
        """Return the mapping of a block that has only the selected rows or columns."""
        return AxisMapping(self.indices[selection].copy(), self.scales[selection].copy())

    def apply_mask(self, keep_mask: NDArray[np.bool_]) -> "AxisMapping":
        """Return a mapping that omits the rows for which `keep_mask` is false."""
        return AxisMapping(np.where(keep_mask, self.indices, -1), self.scales)


class SparseBlock(NamedTuple):
    matrix: csr_array
    rows: AxisMapping
    columns: AxisMapping


def assemble_csr(blocks: Sequence[SparseBlock], shape: tuple[int, int]) -> csr_array:
    """Scale `blocks` and join them, copying each entry once. Rows list entries in block order."""
    offsets = np.zeros(shape[0] + 1, np.int64)
    for matrix, rows, _ in blocks:
        keep_mask = rows.indices >= 0
        offsets[rows.indices[keep_mask] + 1] += np.diff(matrix.indptr)[keep_mask]
    offsets = offsets.cumsum()
    indices, data = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    row_ends = offsets[:-1].copy()
    for matrix, rows, columns in blocks:
        arrays = (matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
        _append_block(*map(_view_as_read_only, arrays), rows, columns, row_ends, indices, data)
    return create_csr_view(data, indices, offsets, shape[1])


def create_csr_view(
    data: NDArray[np.generic], indices: NDArray[np.int32], offsets: NDArray[np.integer], width: int
) -> csr_array:
    """Return a CSR matrix that shares `data` and `indices`.

    SciPy's constructor would widen `indices` to match 64-bit offsets, and would copy any array
    that is a small view of a larger one.
    """
    if offsets[-1] <= np.iinfo(np.int32).max:
        offsets = offsets.astype(np.int32, copy=False)
    matrix = csr_array((len(offsets) - 1, width), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, offsets
    return matrix


def filter_entries(matrix: csr_array, keep_mask: NDArray[np.bool_]) -> csr_array:
    """Return `matrix` with only the stored entries for which `keep_mask` is true."""
    entries = np.flatnonzero(keep_mask)
    offsets = entries.searchsorted(matrix.indptr)
    return create_csr_view(matrix.data[entries], matrix.indices[entries], offsets, matrix.shape[1])


def compact_columns(matrix: csr_array) -> tuple[NDArray[np.int64], csr_array]:
    """Return the sorted indices of the non-empty columns, and `matrix` with only those columns."""
    if matrix.shape[1] > MAX_COLUMNS_PER_ENTRY * matrix.nnz:
        used_columns, indices = np.unique(matrix.indices, return_inverse=True)
    else:
        is_used = np.zeros(matrix.shape[1], bool)
        is_used[matrix.indices] = True
        used_columns = np.flatnonzero(is_used)
        indices = (is_used.cumsum(dtype=np.int32) - 1)[matrix.indices]
    columns = indices.astype(np.int32, copy=False)
    compacted = create_csr_view(matrix.data, columns, matrix.indptr, len(used_columns))
    return used_columns.astype(np.int64), compacted


def _view_as_read_only(array: NDArray[np.generic]) -> NDArray[np.generic]:
    """Stored arrays are read-only, and numba would compile again for a writable one."""
    view = array.view()
    view.flags.writeable = False
    return view


@jit_serial
def _append_block(
    offsets: NDArray[np.int64],
    indices: NDArray[np.int32],
    data: NDArray[np.float32],
    rows: AxisMapping,
    columns: AxisMapping,
    row_ends: NDArray[np.int64],
    output_indices: NDArray[np.int32],
    output_data: NDArray[np.float32],
) -> None:
    output_columns, column_scales = columns
    for row, output_row in enumerate(rows.indices):
        if output_row < 0:
            continue
        entries, row_scale = slice(offsets[row], offsets[row + 1]), rows.scales[row]
        row_columns, weights, row_end = indices[entries], data[entries], row_ends[output_row]
        new_columns, new_weights = output_indices[row_end:], output_data[row_end:]
        for entry in range(len(row_columns)):
            column = np.uint32(row_columns[entry])
            new_columns[entry] = output_columns[column]
            # The scales are multiplied first, so that a symmetric matrix stays exactly symmetric.
            new_weights[entry] = weights[entry] * (row_scale * column_scales[column])
        row_ends[output_row] += len(row_columns)
