"""Keyed dropout masks, bit-identical to those of `kernels.random.generate_random_int`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dist_textgraph.kernels import random
from dist_textgraph.kernels.backend import KeyedDropout
from dist_textgraph.kernels.triton.indexing import locate_block

BLOCK_ROWS, BLOCK_COLUMNS = 4, 256

_FIRST_MULTIPLIER = tl.constexpr(random.FIRST_MULTIPLIER)
_SECOND_MULTIPLIER = tl.constexpr(random.SECOND_MULTIPLIER)
_COLUMN_MULTIPLIER = tl.constexpr(random.COLUMN_MULTIPLIER)


def create_dropout_mask(dropout: KeyedDropout, width: int, scale: float) -> Tensor:
    nodes = dropout.nodes.contiguous()
    mask = nodes.new_empty(len(nodes), width, dtype=torch.float32)
    program_count = triton.cdiv(len(nodes), BLOCK_ROWS) * triton.cdiv(width, BLOCK_COLUMNS)
    _fill_mask[(program_count,)](
        mask, nodes, get_key_tensor(dropout), float(scale), len(nodes), width,
        dropout.threshold, BLOCK_ROWS, BLOCK_COLUMNS,
    )  # fmt: skip
    return mask


def get_key_tensor(dropout: KeyedDropout) -> Tensor:
    """Return the key as a device tensor, so that one compiled kernel serves both key types."""
    if isinstance(dropout.key, Tensor):
        return dropout.key
    return dropout.nodes.new_full((), dropout.key, dtype=torch.int64)


@triton.jit
def _mix_bits(bits: tl.tensor) -> tl.tensor:
    bits = (bits ^ (bits >> 16)) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> 15)) * _SECOND_MULTIPLIER
    return bits ^ (bits >> 15)


@triton.jit
def compute_drop_mask(
    key: tl.tensor, nodes: tl.tensor, columns: tl.tensor, THRESHOLD: tl.constexpr
) -> tl.tensor:
    """Return a (nodes, columns) block that is true for the dropped elements."""
    node_bits = _mix_bits(_mix_bits(nodes.to(tl.uint32)) + key.to(tl.uint32))
    bits = _mix_bits(node_bits[:, None] + columns.to(tl.uint32)[None, :] * _COLUMN_MULTIPLIER)
    return bits.to(tl.int64) < tl.full((), THRESHOLD, tl.int64)


@triton.jit(do_not_specialize=["nodes", "key", "row_count", "width"])
def _fill_mask(
    mask: tl.tensor,
    nodes: tl.tensor,
    key: tl.tensor,
    scale: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
    THRESHOLD: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
) -> None:
    program, blocks_per_row = tl.program_id(0), tl.cdiv(width, BLOCK_COLUMNS)
    rows = (program // blocks_per_row).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    columns = program % blocks_per_row * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)
    row_nodes = tl.load(nodes + rows, rows < row_count, other=0)
    is_dropped = compute_drop_mask(tl.load(key), row_nodes, columns, THRESHOLD)
    offsets, is_in_bounds = locate_block(rows, columns, row_count, width)
    tl.store(mask + offsets, tl.where(is_dropped, 0.0, scale), is_in_bounds)
