"""The dense half of a GCN layer: ReLU, keyed dropout and a weight matrix."""

from typing import Any

import torch
from torch import Tensor

from dist_textgraph.kernels.backend import KernelBackend, KeyedDropout
from dist_textgraph.kernels.selection import get_backend
from dist_textgraph.ops.dropout import create_dropout_mask


def project_activations(
    hidden: Tensor, weight: Tensor, nodes: Tensor, dropout_rate: float, key: int | Tensor
) -> Tensor:
    """Return dropout(relu(hidden)) @ weight: (rows, width) @ (width, outputs).

    The mask is that of `create_dropout_mask`, so row i's depends only on `key` and `nodes[i]`.
    """
    backend, weight = get_backend(hidden.device), weight / (1 - dropout_rate)
    if weight.shape[1] <= backend.max_fused_output_width:
        dropout = KeyedDropout(key, nodes, dropout_rate)
        return _FusedProjection.apply(hidden, weight, dropout, backend)

    def activate_chunk(states: Tensor, chunk_nodes: Tensor) -> Tensor:
        if not dropout_rate:
            return states.relu()
        return (states * create_dropout_mask(key, chunk_nodes, len(weight), dropout_rate)).relu_()

    row_count = backend.chunk_row_count
    chunks = map(activate_chunk, hidden.split(row_count), nodes.split(row_count))
    return torch.cat([activations @ weight for activations in chunks])


class _FusedProjection(torch.autograd.Function):
    """Saves no activations; the backward kernel recomputes them from `hidden`."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, dropout: KeyedDropout, backend: KernelBackend
    ) -> Tensor:
        ctx.save_for_backward(hidden, weight)
        ctx.dropout, ctx.backend = dropout, backend
        return backend.compute_projection(hidden, weight, dropout)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.backend.backpropagate_projection(*ctx.saved_tensors, ctx.dropout, gradient)
        return *gradients, None, None
