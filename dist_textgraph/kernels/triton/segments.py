"""Y += A X by gathering rows of X, for the sparse part of A.

Word frequencies follow Zipf's law, so row lengths differ by five orders of magnitude. Each row is
split into segments of bounded length, whose float32 sums are added to Y atomically.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from dist_textgraph.kernels.triton.indexing import choose_block_width
from dist_textgraph.kernels.triton.runs import split_into_runs

MAX_SEGMENT_LENGTH = 128
COLUMNS_PER_BAND = 32_768
"""Segments run one band of columns at a time, so that the band's rows of X stay in the L2 cache."""
BLOCK_SIZE, MIN_BLOCK_WIDTH, MAX_BLOCK_WIDTH = 1024, 16, 256
UNROLL_COUNT = 8


@dataclass(frozen=True)
class SegmentedEdges:
    segments: Tensor
    """(segments, 3) int32: the row, the first edge and the number of edges."""
    columns: Tensor
    weights: Tensor

    @classmethod
    def split_rows(cls, row_lengths: Tensor, columns: Tensor, weights: Tensor) -> "SegmentedEdges":
        """Segment CSR rows on the host, in time proportional to the number of segments."""
        segments = torch.stack(split_into_runs(row_lengths, MAX_SEGMENT_LENGTH), dim=1).int()
        return cls(segments.to(columns.device, non_blocking=True), columns, weights)

    @classmethod
    def split_bands(cls, rows: Tensor, columns: Tensor, weights: Tensor) -> "SegmentedEdges":
        """Segment edges in row order, and sort the segments by band and by descending length."""
        bands = columns.long() // COLUMNS_PER_BAND
        keys, key_counts = torch.unique_consecutive(bands << 32 | rows, return_counts=True)
        groups, starts, lengths = split_into_runs(key_counts, MAX_SEGMENT_LENGTH)
        segment_bands, segment_rows = keys[groups] >> 32, keys[groups] & 0xFFFFFFFF
        order = (segment_bands * MAX_SEGMENT_LENGTH - lengths).argsort(stable=True)
        segments = torch.stack([segment_rows, starts, lengths], dim=1).int()
        return cls(segments[order], columns, weights)

    def add_product(self, operand: Tensor, output: Tensor) -> None:
        """`operand` may have more columns than `output`, as padding."""
        width = output.shape[1]
        block_width = choose_block_width(width, MIN_BLOCK_WIDTH, MAX_BLOCK_WIDTH)
        block_segments = BLOCK_SIZE // block_width
        grid = (triton.cdiv(len(self.segments), block_segments), triton.cdiv(width, block_width))
        _add_segment_products[grid](
            self.segments, self.columns, self.weights, operand, output, len(self.segments),
            width, operand.shape[1], block_segments, block_width, UNROLL_COUNT,
        )  # fmt: skip


@triton.jit(do_not_specialize=["segment_count"])
def _add_segment_products(
    segments: tl.tensor,
    columns: tl.tensor,
    weights: tl.tensor,
    operand: tl.tensor,
    output: tl.tensor,
    segment_count: tl.tensor,
    WIDTH: tl.constexpr,
    OPERAND_WIDTH: tl.constexpr,
    BLOCK_SEGMENTS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    UNROLL_COUNT: tl.constexpr,
) -> None:
    indices = tl.program_id(0) * BLOCK_SEGMENTS + tl.arange(0, BLOCK_SEGMENTS)
    is_segment = indices < segment_count
    rows = tl.load(segments + 3 * indices, is_segment, other=0).to(tl.int64)
    starts = tl.load(segments + 3 * indices + 1, is_segment, other=0)
    lengths = tl.load(segments + 3 * indices + 2, is_segment, other=0)
    features = tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)[None, :]
    total = tl.zeros((BLOCK_SEGMENTS, BLOCK_WIDTH), tl.float32)
    for first_step in range(0, tl.max(lengths), UNROLL_COUNT):
        for step in tl.static_range(UNROLL_COUNT):  # keeps several loads in flight
            edges, is_edge = starts + first_step + step, first_step + step < lengths
            column = tl.load(columns + edges, is_edge, other=0).to(tl.int64)
            weight = tl.load(weights + edges, is_edge, other=0.0)
            mask = is_edge[:, None] & (features < OPERAND_WIDTH)
            values = tl.load(operand + column[:, None] * OPERAND_WIDTH + features, mask, other=0.0)
            total += weight[:, None] * values.to(tl.float32)
    is_output = is_segment[:, None] & (features < WIDTH)
    tl.atomic_add(output + rows[:, None] * WIDTH + features, total, is_output, sem="relaxed")
