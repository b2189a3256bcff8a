"""Y = A X, for a sparse A (rows, columns) and a dense X (columns, width), with float32 sums."""

from dataclasses import dataclass, field

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from dist_textgraph.kernels.edge_blocks import upload_edge_blocks
from dist_textgraph.kernels.triton.segments import SegmentedEdges
from dist_textgraph.kernels.triton.tiles import TILE_SIZE, DenseTiles

ROW_ALIGNMENT = 8
"""The 16-bit copy of X is padded to a multiple of this width, which allows 16-byte loads."""


@dataclass
class SparseProduct:
    """A as a sum of terms, each of which covers the rows in a slice."""

    row_count: int
    operand_dtype: torch.dtype
    terms: list[tuple[slice, SegmentedEdges | DenseTiles]] = field(default_factory=list)

    def __call__(self, dense: Tensor) -> Tensor:
        operand = dense.detach().to(self.operand_dtype).contiguous()
        if operand.itemsize == 2 and (padding := -dense.shape[1] % ROW_ALIGNMENT):
            operand = pad(operand, (0, padding))
        output = dense.new_zeros(self.row_count, dense.shape[1], dtype=torch.float32)
        with torch.cuda.device_of(dense):
            for rows, term in self.terms:
                term.add_product(operand, output[rows])
        return output


def prepare_product(matrix: csr_array, device: torch.device) -> SparseProduct:
    product = SparseProduct(matrix.shape[0], torch.float32)
    for block in upload_edge_blocks(matrix, device):
        edges = SegmentedEdges.split_rows(block.row_lengths, block.columns, block.weights)
        product.terms.append((block.rows, edges))
    return product


def prepare_tiled_product(
    matrix: csr_array, device: torch.device, dtype: torch.dtype, max_tile_bytes: float
) -> SparseProduct:
    """Round X and the dense tiles of A to the 16-bit `dtype`."""
    product = SparseProduct(matrix.shape[0], dtype)
    max_tiles_per_edge = max_tile_bytes / (TILE_SIZE * dtype.itemsize) / max(matrix.nnz, 1)
    for block in upload_edge_blocks(matrix, device):
        rows, columns, weights = block.expand_rows(), block.columns, block.weights
        max_tile_count = int(max_tiles_per_edge * len(columns))
        tiles, is_tiled = DenseTiles.extract_tiles(rows, columns, weights.to(dtype), max_tile_count)
        edges = SegmentedEdges.split_bands(*(part[~is_tiled] for part in (rows, columns, weights)))
        product.terms += [(block.rows, tiles), (block.rows, edges)]
    return product
