"""Index arithmetic shared by the Triton kernels."""

import triton
import triton.language as tl

MIN_DOT_WIDTH = 16
"""The smallest block dimension that `tl.dot` accepts."""


@triton.jit
def locate_block(
    rows: tl.tensor, columns: tl.tensor, row_count: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the offsets and the bounds mask of a block of a contiguous matrix."""
    offsets = rows[:, None] * width + columns[None, :]
    return offsets, (rows[:, None] < row_count) & (columns[None, :] < width)


def choose_block_width(width: int, min_width: int, max_width: int) -> int:
    """Return the smallest power of two that covers `width`, within the given bounds."""
    return min(max(triton.next_power_of_2(width), min_width), max_width)
