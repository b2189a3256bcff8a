"""The Triton back end. Triton launches on the current device, so each method selects it."""

import psutil
import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels.backend import AdamState, KernelBackend, KeyedDropout, LinearMap
from dist_textgraph.kernels.reference.backend import ReferenceBackend
from dist_textgraph.kernels.triton import adam, projection, sparse_product
from dist_textgraph.kernels.triton.dropout import create_dropout_mask

MAX_TILE_MEMORY_FRACTION = 0.04
"""The fraction of device memory that one matrix's tiles may use. Planning leaves 20% unused."""


class TritonBackend(KernelBackend):
    name = "triton"
    max_fused_output_width = projection.MAX_OUTPUT_WIDTH
    fallback = ReferenceBackend()

    def __init__(self, operand_dtype: torch.dtype = torch.bfloat16) -> None:
        # Gradients of a mean over many rows underflow in float16, but not in bfloat16.
        self.operand_dtype = operand_dtype

    def prepare_product(self, matrix: csr_array, device: torch.device) -> LinearMap:
        return sparse_product.prepare_product(matrix, device)

    def prepare_mixed_precision_product(self, matrix: csr_array, device: torch.device) -> LinearMap:
        max_tile_bytes = MAX_TILE_MEMORY_FRACTION * _get_total_memory(device)
        return sparse_product.prepare_tiled_product(
            matrix, device, self.operand_dtype, max_tile_bytes
        )

    def create_dropout_mask(self, dropout: KeyedDropout, width: int, scale: float) -> Tensor:
        with torch.cuda.device_of(dropout.nodes):
            return create_dropout_mask(dropout, width, scale)

    def compute_projection(self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout) -> Tensor:
        with torch.cuda.device_of(hidden):
            return projection.compute_projection(hidden, weight, dropout)

    def backpropagate_projection(
        self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout, output_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        with torch.cuda.device_of(hidden):
            return projection.backpropagate_projection(hidden, weight, dropout, output_gradient)

    def apply_adam(
        self, state: AdamState, gradient: Tensor, rows: Tensor | None, learning_rate: float | Tensor
    ) -> None:
        with torch.cuda.device_of(gradient):
            adam.apply_adam(state, gradient, rows, learning_rate)


def _get_total_memory(device: torch.device) -> int:
    if device.type == "cpu":  # Triton's interpreter
        return psutil.virtual_memory().total
    return torch.cuda.get_device_properties(device).total_memory
