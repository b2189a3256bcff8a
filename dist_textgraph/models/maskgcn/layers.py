"""MaskGCN's layers. States are (documents, nodes, width), and `is_node` is false on padding."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dist_textgraph.models.maskgcn.dropout_masks import DropoutMasks


def apply_dropout(states: Tensor, masks: DropoutMasks | None, site: str) -> Tensor:
    """Return `states` unchanged if `masks` is None, as it is outside training."""
    return masks.apply_dropout(states, site) if masks else states


def build_cosine_adjacency(vectors: Tensor, is_edge: Tensor, keeps_negative: bool) -> Tensor:
    """Return D^-1/2 (A + I) D^-1/2, where A[i, j] = is_edge[i, j] cos(vectors[i], vectors[j]).

    The result and `is_edge` are (documents, nodes, nodes). D sums absolute weights, the self-loop
    included, so every degree is at least 1.
    """
    unit_vectors = normalize(vectors, dim=2)
    identity = torch.eye(vectors.shape[1], device=vectors.device)
    cosines = unit_vectors @ unit_vectors.mT
    weights = (cosines if keeps_negative else cosines.relu()) * (
        is_edge * (1 - identity)
    ) + identity
    scales = weights.abs().sum(dim=2, keepdim=True).rsqrt()
    return scales * weights * scales.mT


class GraphAttentionBlock(nn.Module):
    """A graph convolution, then single-head self-attention, each with a residual connection.

        G = H + dropout(relu(A H Wc))
        output = LayerNorm(G + dropout(softmax(G Wq G^T / sqrt(width)) G Wv))

    With one head, the key matrix folds into Wq, and the output matrix into Wv.
    """

    def __init__(self, name: str, width: int) -> None:
        super().__init__()
        self.name, self.convolution = name, nn.Linear(width, width)
        self.queries, self.values = nn.Linear(width, width), nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(
        self, states: Tensor, adjacency: Tensor, is_node: Tensor, masks: DropoutMasks | None
    ) -> Tensor:
        convolved = self.convolution(adjacency @ states).relu()
        states = states + apply_dropout(convolved, masks, f"{self.name} graph")
        bias, scale = _create_padding_bias(is_node)[:, None], states.shape[2] ** -0.5
        attention = torch.baddbmm(bias, self.queries(states), states.mT, alpha=scale).softmax(2)
        return self.norm(states + apply_dropout(self.values(attention @ states), masks, self.name))


class BiLSTM(nn.Module):
    """Max over nodes of [LSTM(H), LSTM(reversed H)]: (documents, 2 * hidden_width).

    Each direction is a plain LSTM that reads the padding last, because packed sequences are much
    slower on a CPU.
    """

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(width, hidden_width, batch_first=True) for _ in range(2))

    def forward(self, states: Tensor, is_node: Tensor) -> Tensor:
        document_count, length, _ = states.shape
        positions = torch.arange(length, device=states.device)
        reversed_indices = (is_node.sum(dim=1, keepdim=True) - 1 - positions) % length
        reversed_indices += length * torch.arange(document_count, device=states.device)[:, None]
        reversed_states = states.flatten(0, 1).index_select(0, reversed_indices.flatten())
        directions = [self.ahead(states)[0], self.back(reversed_states.view_as(states))[0]]
        outputs = torch.cat(directions, dim=2) + _create_padding_bias(is_node)[..., None]
        return outputs.max(dim=1).values


def _create_padding_bias(is_node: Tensor) -> Tensor:
    return torch.where(is_node, 0.0, -torch.inf)
