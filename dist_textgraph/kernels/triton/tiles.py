"""Y += A X on tensor cores, for the dense part of A.

Words are numbered by descending frequency, so the edges of frequent words form dense tiles.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from dist_textgraph.kernels.triton.indexing import MIN_DOT_WIDTH, choose_block_width, locate_block
from dist_textgraph.kernels.triton.runs import split_into_runs

TILE_HEIGHT, TILE_WIDTH = 128, 64
TILE_SIZE = TILE_HEIGHT * TILE_WIDTH
MIN_TILE_DENSITY = 0.02
"""Below this fraction of nonzero entries, gathering rows of X is faster than a tile."""
MAX_RUN_LENGTH = 16
MAX_BLOCK_WIDTH = 128


@dataclass(frozen=True)
class DenseTiles:
    runs: Tensor
    """(runs, 3) int32: the row in the grid of tiles, the first tile and the number of tiles."""
    tile_columns: Tensor
    values: Tensor
    """(tiles, TILE_HEIGHT, TILE_WIDTH)"""

    @classmethod
    def extract_tiles(
        cls, rows: Tensor, columns: Tensor, weights: Tensor, max_tile_count: int
    ) -> tuple["DenseTiles", Tensor]:
        """Return the densest tiles, in the dtype of `weights`, and the mask of their edges."""
        keys = (rows // TILE_HEIGHT) << 32 | columns // TILE_WIDTH
        keys, key_indices, edge_counts = keys.unique(return_inverse=True, return_counts=True)
        is_dense = edge_counts >= MIN_TILE_DENSITY * TILE_SIZE
        is_dense[edge_counts.argsort(descending=True)[max_tile_count:]] = False
        keys, is_tiled = keys[is_dense], is_dense[key_indices]

        tile_indices = (is_dense.cumsum(0) - 1)[key_indices[is_tiled]]
        offsets = rows[is_tiled] % TILE_HEIGHT * TILE_WIDTH + columns[is_tiled] % TILE_WIDTH
        values = weights.new_zeros(len(keys), TILE_HEIGHT, TILE_WIDTH)
        values.view(-1).index_add_(0, tile_indices * TILE_SIZE + offsets, weights[is_tiled])
        runs = torch.stack(split_into_runs((keys >> 32).bincount(), MAX_RUN_LENGTH), dim=1)
        return cls(runs.int(), (keys & 0xFFFFFFFF).int(), values), is_tiled

    def add_product(self, operand: Tensor, output: Tensor) -> None:
        """`operand` has the dtype of the tiles, and may have more columns than `output`."""
        width = output.shape[1]
        block_width = choose_block_width(width, MIN_DOT_WIDTH, MAX_BLOCK_WIDTH)
        _add_tile_products[(len(self.runs) * triton.cdiv(width, block_width),)](
            self.runs, self.tile_columns, self.values, operand, output, len(output), len(operand),
            width, operand.shape[1], TILE_HEIGHT, TILE_WIDTH, block_width,
        )  # fmt: skip


@triton.jit(do_not_specialize=["row_count", "column_count"])
def _add_tile_products(
    runs: tl.tensor,
    tile_columns: tl.tensor,
    tiles: tl.tensor,
    operand: tl.tensor,
    output: tl.tensor,
    row_count: tl.tensor,
    column_count: tl.tensor,
    WIDTH: tl.constexpr,
    OPERAND_WIDTH: tl.constexpr,
    TILE_HEIGHT: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    # Consecutive programs share a run, so its tiles are read from device memory once.
    programs_per_run: tl.constexpr = (WIDTH + BLOCK_WIDTH - 1) // BLOCK_WIDTH
    run = runs + 3 * (tl.program_id(0) // programs_per_run)
    tile_row, first_tile, tile_count = tl.load(run), tl.load(run + 1), tl.load(run + 2)
    features = tl.program_id(0) % programs_per_run * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)
    row_offsets, column_offsets = tl.arange(0, TILE_HEIGHT), tl.arange(0, TILE_WIDTH)
    entries = row_offsets[:, None] * TILE_WIDTH + column_offsets[None, :]
    total = tl.zeros((TILE_HEIGHT, BLOCK_WIDTH), tl.float32)
    for tile in range(first_tile, first_tile + tile_count):
        left = tl.load(tiles + tl.cast(tile, tl.int64) * (TILE_HEIGHT * TILE_WIDTH) + entries)
        columns = tl.load(tile_columns + tile).to(tl.int64) * TILE_WIDTH + column_offsets
        offsets, is_in_bounds = locate_block(columns, features, column_count, OPERAND_WIDTH)
        total = tl.dot(left, tl.load(operand + offsets, is_in_bounds, other=0.0), total)
    rows = tile_row.to(tl.int64) * TILE_HEIGHT + row_offsets
    output_offsets, is_output = locate_block(rows, features, row_count, WIDTH)
    tl.atomic_add(output + output_offsets, total, is_output, sem="relaxed")
