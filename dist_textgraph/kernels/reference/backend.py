"""The reference back end, which runs on any device."""

import warnings
from dataclasses import dataclass

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels.adam_update import compute_step_sizes, compute_update
from dist_textgraph.kernels.backend import AdamState, KernelBackend, KeyedDropout, LinearMap
from dist_textgraph.kernels.edge_blocks import EdgeBlock, upload_edge_blocks
from dist_textgraph.kernels.random import generate_random_int


class ReferenceBackend(KernelBackend):
    name = "reference"
    max_fused_output_width = 0  # autograd saves the mask, which is faster than recomputing it

    def prepare_product(self, matrix: csr_array, device: torch.device) -> LinearMap:
        blocks = upload_edge_blocks(matrix, device)
        return _CsrProduct([_convert_to_csr_tensor(block, matrix.shape[1]) for block in blocks])

    def create_dropout_mask(self, dropout: KeyedDropout, width: int, scale: float) -> Tensor:
        columns = torch.arange(width, device=dropout.nodes.device)
        random_ints = generate_random_int(dropout.key, dropout.nodes[:, None], columns)
        return (random_ints >= dropout.threshold) * float(scale)

    def compute_projection(self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout) -> Tensor:
        return self._activate(hidden, dropout) @ weight

    def backpropagate_projection(
        self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout, output_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        activations = self._activate(hidden, dropout)
        return (output_gradient @ weight.T) * (activations > 0), activations.T @ output_gradient

    def _activate(self, hidden: Tensor, dropout: KeyedDropout) -> Tensor:
        return hidden.relu() * self.create_dropout_mask(dropout, hidden.shape[1], 1)

    def apply_adam(
        self, state: AdamState, gradient: Tensor, rows: Tensor | None, learning_rate: float | Tensor
    ) -> None:
        if rows is None:
            rows = torch.arange(len(gradient), device=gradient.device)
        for start in range(0, len(rows), self.chunk_row_count):
            chunk = slice(start, start + self.chunk_row_count)
            _update_rows(state, gradient[chunk], rows[chunk], learning_rate)


@dataclass(frozen=True)
class _CsrProduct:
    row_blocks: list[Tensor]

    def __call__(self, dense: Tensor) -> Tensor:
        dense = dense.contiguous()
        products = [block @ dense for block in self.row_blocks]
        return torch.cat(products) if len(products) > 1 else products[0]


def _convert_to_csr_tensor(block: EdgeBlock, column_count: int) -> Tensor:
    """Convert through COO, because torch requires sorted, distinct columns in each row."""
    indices = torch.stack([block.expand_rows(), block.columns.long()])
    shape = (len(block.row_lengths), column_count)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR is in beta"
        csr = torch.sparse_coo_tensor(indices, block.weights, shape).coalesce().to_sparse_csr()
        offsets, columns = csr.crow_indices().int(), csr.col_indices().int()
        return torch.sparse_csr_tensor(offsets, columns, csr.values(), shape)


def _update_rows(
    state: AdamState, gradient: Tensor, rows: Tensor, learning_rate: float | Tensor
) -> None:
    # Removing padding would synchronize with the host. Padding entries duplicate one real entry
    # instead, so that all writes to its row agree. With no real entry, old values are written.
    entries = torch.where(rows >= 0, torch.arange(len(rows), device=rows.device), rows.argmax())
    rows, gradient = rows[entries], gradient[entries]
    is_real = rows >= 0
    state.steps[rows] = steps = state.steps[rows] + is_real
    tensors = (state.weight, state.mean, state.square)
    old_values = [tensor[rows] for tensor in tensors]
    step_sizes = compute_step_sizes(steps[:, None], learning_rate)
    new_values = compute_update(*old_values, gradient, *step_sizes)
    for tensor, old, new in zip(tensors, old_values, new_values, strict=True):
        tensor[rows] = torch.where(is_real[:, None], new, old)
