"""Y = (relu(H) * mask) W, for H (rows, width) and W (width, outputs), and its gradients.

The activations are never stored; the backward kernel recomputes them from H.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dist_textgraph.kernels.backend import KeyedDropout
from dist_textgraph.kernels.triton.dropout import compute_drop_mask, get_key_tensor
from dist_textgraph.kernels.triton.indexing import MIN_DOT_WIDTH, choose_block_width, locate_block

MAX_OUTPUT_WIDTH = 64
FORWARD_BLOCK_ROWS, FORWARD_BLOCK_UNITS = 64, 32
BACKWARD_BLOCK_ROWS, BACKWARD_BLOCK_UNITS = 32, 64
MAX_BACKWARD_ROW_GROUPS = 132
"""Each group of rows adds one partial sum to the gradient of W."""

_PRECISION = tl.constexpr("tf32x3")  # float32 accuracy from three tensor-core products


def compute_projection(hidden: Tensor, weight: Tensor, dropout: KeyedDropout) -> Tensor:
    inputs = _prepare_inputs(hidden, weight, dropout)
    output = hidden.new_empty(len(hidden), weight.shape[1], dtype=torch.float32)
    _run_forward[(triton.cdiv(len(hidden), FORWARD_BLOCK_ROWS),)](
        *inputs, output, len(hidden), *weight.shape, dropout.threshold,
        FORWARD_BLOCK_ROWS, FORWARD_BLOCK_UNITS, _pad_output_width(weight),
    )  # fmt: skip
    return output


def backpropagate_projection(
    hidden: Tensor, weight: Tensor, dropout: KeyedDropout, output_gradient: Tensor
) -> tuple[Tensor, Tensor]:
    inputs = _prepare_inputs(hidden, weight, dropout)
    gradients = torch.empty_like(inputs[0]), torch.zeros_like(inputs[1])
    group_count = min(triton.cdiv(len(hidden), BACKWARD_BLOCK_ROWS), MAX_BACKWARD_ROW_GROUPS)
    _run_backward[(triton.cdiv(len(weight), BACKWARD_BLOCK_UNITS), group_count)](
        *inputs, output_gradient.float().contiguous(), *gradients, len(hidden), *weight.shape,
        dropout.threshold, BACKWARD_BLOCK_ROWS, BACKWARD_BLOCK_UNITS, _pad_output_width(weight),
    )  # fmt: skip
    return gradients


def _prepare_inputs(hidden: Tensor, weight: Tensor, dropout: KeyedDropout) -> tuple[Tensor, ...]:
    matrices = (matrix.float().contiguous() for matrix in (hidden, weight))
    return *matrices, dropout.nodes.contiguous(), get_key_tensor(dropout)


def _pad_output_width(weight: Tensor) -> int:
    return choose_block_width(weight.shape[1], MIN_DOT_WIDTH, MAX_OUTPUT_WIDTH)


@triton.jit
def _load_block(
    matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, row_count: tl.tensor, width: tl.tensor
) -> tl.tensor:
    offsets, is_in_bounds = locate_block(rows, columns, row_count, width)
    return tl.load(matrix + offsets, is_in_bounds, other=0.0)


@triton.jit
def _load_activations(
    hidden: tl.tensor,
    nodes: tl.tensor,
    key: tl.tensor,
    rows: tl.tensor,
    units: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    THRESHOLD: tl.constexpr,
) -> tl.tensor:
    values = _load_block(hidden, rows, units, row_count, WIDTH)
    is_zero = values <= 0  # false for NaN, which therefore propagates
    if THRESHOLD > 0:
        row_nodes = tl.load(nodes + rows, rows < row_count, other=0)
        is_zero |= compute_drop_mask(tl.load(key), row_nodes, units, THRESHOLD)
    return tl.where(is_zero, 0.0, values)


@triton.jit(do_not_specialize=["nodes", "key", "row_count"])
def _run_forward(
    hidden: tl.tensor,
    weight: tl.tensor,
    nodes: tl.tensor,
    key: tl.tensor,
    output: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    OUTPUT_WIDTH: tl.constexpr,
    THRESHOLD: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_UNITS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    columns = tl.arange(0, BLOCK_OUTPUTS)
    total = tl.zeros((BLOCK_ROWS, BLOCK_OUTPUTS), tl.float32)
    for first_unit in range(0, WIDTH, BLOCK_UNITS):
        units = first_unit + tl.arange(0, BLOCK_UNITS)
        active = _load_activations(hidden, nodes, key, rows, units, row_count, WIDTH, THRESHOLD)
        weights = _load_block(weight, units, columns, WIDTH, OUTPUT_WIDTH)
        total = tl.dot(active, weights, total, input_precision=_PRECISION)
    offsets, is_in_bounds = locate_block(rows, columns, row_count, OUTPUT_WIDTH)
    tl.store(output + offsets, total, is_in_bounds)


@triton.jit(do_not_specialize=["nodes", "key", "row_count"])
def _run_backward(
    hidden: tl.tensor,
    weight: tl.tensor,
    nodes: tl.tensor,
    key: tl.tensor,
    output_gradient: tl.tensor,
    hidden_gradient: tl.tensor,
    weight_gradient: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    OUTPUT_WIDTH: tl.constexpr,
    THRESHOLD: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_UNITS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
) -> None:
    units = tl.program_id(0) * BLOCK_UNITS + tl.arange(0, BLOCK_UNITS)
    columns = tl.arange(0, BLOCK_OUTPUTS)
    transposed_weights = tl.trans(_load_block(weight, units, columns, WIDTH, OUTPUT_WIDTH))
    total = tl.zeros((BLOCK_UNITS, BLOCK_OUTPUTS), tl.float32)
    for block in range(tl.program_id(1), tl.cdiv(row_count, BLOCK_ROWS), tl.num_programs(1)):
        rows = tl.cast(block, tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
        active = _load_activations(hidden, nodes, key, rows, units, row_count, WIDTH, THRESHOLD)
        gradients = _load_block(output_gradient, rows, columns, row_count, OUTPUT_WIDTH)
        unit_gradients = tl.dot(gradients, transposed_weights, input_precision=_PRECISION)
        offsets, is_in_bounds = locate_block(rows, units, row_count, WIDTH)
        tl.store(hidden_gradient + offsets, tl.where(active > 0, unit_gradients, 0.0), is_in_bounds)
        total = tl.dot(tl.trans(active), gradients, total, input_precision=_PRECISION)
    weight_offsets, is_weight = locate_block(units, columns, WIDTH, OUTPUT_WIDTH)
    tl.atomic_add(weight_gradient + weight_offsets, total, is_weight, sem="relaxed")
