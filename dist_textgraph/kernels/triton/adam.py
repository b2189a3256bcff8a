"""Adam on selected rows of a matrix, in one pass that also advances the step counts."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from dist_textgraph.kernels.backend import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, AdamState
from dist_textgraph.kernels.triton.indexing import choose_block_width, locate_block

BLOCK_SIZE, MAX_BLOCK_WIDTH = 1024, 256

_MEAN_RATE, _SQUARE_RATE = tl.constexpr(1 - ADAM_BETA1), tl.constexpr(1 - ADAM_BETA2)
_LOG_BETA1, _LOG_BETA2 = tl.constexpr(math.log(ADAM_BETA1)), tl.constexpr(math.log(ADAM_BETA2))
_EPSILON = tl.constexpr(ADAM_EPSILON)


def apply_adam(
    state: AdamState, gradient: Tensor, rows: Tensor | None, learning_rate: float | Tensor
) -> None:
    if not isinstance(learning_rate, Tensor):
        learning_rate = state.weight.new_full((), learning_rate, dtype=torch.float32)
    entry_count, width = gradient.shape
    block_width = choose_block_width(width, 1, MAX_BLOCK_WIDTH)
    block_rows = BLOCK_SIZE // block_width
    _update_rows[(triton.cdiv(entry_count, block_rows),)](
        *state, gradient.contiguous(), None if rows is None else rows.contiguous(), learning_rate,
        entry_count, width, block_rows, block_width,
    )  # fmt: skip


@triton.jit
def _compute_bias_correction(steps: tl.tensor, LOG_BETA: tl.constexpr) -> tl.tensor:
    """Return 1 - beta^steps. A Taylor series avoids float32 cancellation in the first steps."""
    exponent = steps.to(tl.float32) * LOG_BETA
    series = -exponent * (1 + exponent * (1 / 2 + exponent * (1 / 6 + exponent / 24)))
    return tl.where(exponent > -0.1, series, 1 - tl.exp(exponent))


@triton.jit(do_not_specialize=["selected_rows", "learning_rate", "entry_count"])
def _update_rows(
    weight: tl.tensor,
    mean: tl.tensor,
    square: tl.tensor,
    steps: tl.tensor,
    gradient: tl.tensor,
    selected_rows: tl.tensor,
    learning_rate: tl.tensor,
    entry_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
) -> None:
    entries = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    rows = tl.where(entries < entry_count, entries, -1)
    if selected_rows is not None:
        rows = tl.load(selected_rows + entries, entries < entry_count, other=-1).to(tl.int64)
    row_steps = tl.load(steps + rows, rows >= 0, other=0.0) + 1
    correction = tl.sqrt(_compute_bias_correction(row_steps, _LOG_BETA2))[:, None]
    step_size = tl.load(learning_rate).to(tl.float32) * correction
    step_size /= _compute_bias_correction(row_steps, _LOG_BETA1)[:, None]
    for first_column in range(0, WIDTH, BLOCK_WIDTH):
        columns = first_column + tl.arange(0, BLOCK_WIDTH)
        gradient_offsets, mask = locate_block(entries, columns, entry_count, WIDTH)
        offsets, mask = rows[:, None] * WIDTH + columns[None, :], mask & (rows[:, None] >= 0)
        gradients = tl.load(gradient + gradient_offsets, mask).to(tl.float32)
        weights = tl.load(weight + offsets, mask)
        means, squares = tl.load(mean + offsets, mask), tl.load(square + offsets, mask)
        means += (gradients - means) * _MEAN_RATE
        squares += (gradients * gradients - squares) * _SQUARE_RATE
        weights -= step_size * means / (tl.sqrt(squares) + _EPSILON * correction)
        tl.store(weight + offsets, weights, mask)
        tl.store(mean + offsets, means, mask)
        tl.store(square + offsets, squares, mask)
    tl.debug_barrier()  # several warps read a row's step count; all must do so before it changes
    tl.store(steps + rows, row_steps, rows >= 0)
