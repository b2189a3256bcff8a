"""Transfer of a CSR matrix to a device in blocks of rows, which bounds temporary memory."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.runtime.transfer import copy_to_device

EDGES_PER_BLOCK = 1 << 24
ROW_ALIGNMENT = 4
"""Blocks start at multiples of this row, so that their float32 outputs are 16-byte aligned."""


class EdgeBlock(NamedTuple):
    """Consecutive rows of a CSR matrix. `row_lengths` is on the host, the edges on the device."""

    rows: slice
    row_lengths: Tensor
    columns: Tensor
    weights: Tensor

    def expand_rows(self) -> Tensor:
        """Return the row of each edge, counted from the start of `rows`."""
        row_lengths = self.row_lengths.to(self.columns.device)
        return torch.repeat_interleave(row_lengths, output_size=len(self.columns))


def upload_edge_blocks(matrix: csr_array, device: torch.device) -> Iterator[EdgeBlock]:
    """Yield one or more blocks of about `EDGES_PER_BLOCK` edges, which cover all rows."""
    offsets = matrix.indptr
    boundaries = offsets.searchsorted(np.arange(EDGES_PER_BLOCK, offsets[-1], EDGES_PER_BLOCK))
    boundaries = np.unique(boundaries // ROW_ALIGNMENT * ROW_ALIGNMENT)
    for first_row, end_row in pairwise([0, *boundaries.tolist(), matrix.shape[0]]):
        edges = slice(offsets[first_row], offsets[end_row])
        yield EdgeBlock(
            slice(first_row, end_row),
            torch.from_numpy(np.diff(offsets[first_row : end_row + 1]).astype(np.int64)),
            copy_to_device(matrix.indices[edges].astype(np.int32, copy=False), device),
            copy_to_device(matrix.data[edges].astype(np.float32, copy=False), device),
        )
