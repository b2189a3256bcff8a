"""The CPU back end: conversions between tensors and the arrays of the numba kernels."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels import MAX_FUSED_OUTPUT_WIDTH
from dist_textgraph.kernels.adam_update import compute_step_sizes
from dist_textgraph.kernels.backend import AdamState, KernelBackend, KeyedDropout, LinearMap
from dist_textgraph.kernels.cpu import adam, projection
from dist_textgraph.kernels.cpu.dropout import DropoutArguments, fill_dropout_mask
from dist_textgraph.kernels.cpu.sparse_product import SparseProduct
from dist_textgraph.runtime.allocation import allocate_aligned


class CpuBackend(KernelBackend):
    name = "cpu"
    max_fused_output_width = MAX_FUSED_OUTPUT_WIDTH
    chunk_row_count = 1024  # the temporaries of a chunk stay in cache
    supports_coordinate_descent = True

    def prepare_product(self, matrix: csr_array, device: torch.device) -> LinearMap:
        product = SparseProduct(matrix)
        return lambda dense: torch.from_numpy(product(_to_numpy(dense))).contiguous()

    def create_dropout_mask(self, dropout: KeyedDropout, width: int, scale: float) -> Tensor:
        mask = allocate_aligned(len(dropout.nodes), width)
        fill_dropout_mask(_convert_dropout(dropout), np.float32(scale), mask)
        return torch.from_numpy(mask)

    def compute_projection(self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout) -> Tensor:
        output = projection.compute_projection(
            _to_numpy(hidden), _to_numpy(weight.T), _convert_dropout(dropout)
        )
        return torch.from_numpy(output)

    def backpropagate_projection(
        self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout, output_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = (_to_numpy(hidden), _to_numpy(weight.T), _convert_dropout(dropout))
        hidden_gradient, weight_gradient = projection.backpropagate_projection(
            *inputs, _to_numpy(output_gradient)
        )
        return torch.from_numpy(hidden_gradient), torch.from_numpy(weight_gradient).T

    def apply_adam(
        self, state: AdamState, gradient: Tensor, rows: Tensor | None, learning_rate: float | Tensor
    ) -> None:
        if rows is None:
            rows = torch.arange(len(state.weight))
        state.steps[rows] = steps = state.steps[rows] + 1
        tensors = (state.weight, state.mean, state.square, gradient)
        step_sizes = compute_step_sizes(steps, learning_rate)
        adam.update_rows(*map(_to_numpy, (*tensors, *step_sizes, rows)))


def _to_numpy(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.detach().contiguous().numpy()


def _convert_dropout(dropout: KeyedDropout) -> DropoutArguments:
    return dropout.nodes.numpy(), int(dropout.key), dropout.threshold
