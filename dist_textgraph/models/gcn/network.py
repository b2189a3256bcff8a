"""TextGCN's network (Yao, Mao and Luo, 2019)."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.kernels.random import generate_uniform, make_key
from dist_textgraph.ops.projection import project_activations

DropoutKeys = Sequence[int] | Tensor
"""One key for each layer after the first."""


class AdjacencyBlock(Protocol):
    """A submatrix of A: the whole graph, one worker's partition, or a sample."""

    @property
    def sources(self) -> Tensor:
        """The canonical id of each column."""

    def __matmul__(self, states: Tensor) -> Tensor:
        """Map (sources, width) states to (targets, width)."""


def create_glorot_weights(
    seed: int, layer: int, rows: NDArray[np.int64], fan_in: int, width: int
) -> Tensor:
    """Return the given `rows` of a layer's initial (fan_in, width) weights."""
    bound = math.sqrt(6 / (fan_in + width))
    return torch.from_numpy(generate_uniform(make_key(seed, "weights", layer), rows, width, bound))


class GCN(nn.Module):
    """H_1 = A W_0 and H_(l+1) = A dropout(relu(H_l)) W_l. The last H, (nodes, classes), is logits.

    A is the normalized adjacency matrix. Node features are one-hot, so W_0, (nodes, hidden), is an
    embedding table. A learner holds its rows of W_0 and computes H_1; this module has the other W.
    """

    def __init__(self, settings: ModelSettings, class_count: int, seed: int = 0) -> None:
        super().__init__()
        self.dropout_rate, self.seed = settings.dropout, seed
        self.widths = [settings.hidden] * (settings.layers - 1) + [class_count]
        self.weights = nn.ParameterList(
            create_glorot_weights(seed, layer, np.arange(fan_in), fan_in, self.widths[layer])
            for layer, fan_in in enumerate(self.widths[:-1], start=1)
        )

    def create_initial_embeddings(self, nodes: NDArray[np.int64], node_count: int) -> Tensor:
        """Return the rows of the initial W_0 for `nodes`."""
        return create_glorot_weights(self.seed, 0, nodes, node_count, self.widths[0])

    def create_dropout_keys(self, step: int) -> list[int]:
        return [make_key(self.seed, "dropout", step, layer) for layer in range(len(self.weights))]

    def forward(
        self, hidden: Tensor, blocks: Sequence[AdjacencyBlock], keys: DropoutKeys | None = None
    ) -> Tensor:
        """Return logits from `hidden` = H_1 and a block of A for each later layer.

        Dropout is applied only if `keys` is given.
        """
        for layer, (block, weight) in enumerate(zip(blocks, self.weights, strict=True)):
            dropout_rate, key = (0.0, 0) if keys is None else (self.dropout_rate, keys[layer])
            hidden = block @ project_activations(hidden, weight, block.sources, dropout_rate, key)
        return hidden
