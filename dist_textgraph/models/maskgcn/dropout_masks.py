"""`DropoutMasks`: the dropout and edge masks of one MaskGCN training step."""

from dataclasses import dataclass
from typing import get_args

import torch
from torch import Tensor

from dist_textgraph.config.model import GraphName, ModelSettings
from dist_textgraph.kernels.random import make_key
from dist_textgraph.ops.dropout import create_dropout_mask

GRAPH_NAMES = get_args(GraphName)

# These strings are hashed into the keys, so changing one changes seeded results.
MASK_SITES = (
    "character vectors",
    "word vectors",
    "summary",
    *(f"{name}{suffix}" for name in GRAPH_NAMES for suffix in ("", " graph", " edges")),
)


def derive_mask_keys(step_key: int) -> list[int]:
    """Return a key for each of `MASK_SITES`, then one that selects each kind's masked graphs."""
    keys = {site: make_key(step_key, site) for site in MASK_SITES}
    return [*keys.values(), *(make_key(keys[f"{name} edges"]) for name in GRAPH_NAMES)]


@dataclass(frozen=True)
class DropoutMasks:
    """A document's masks depend on the step and its id, and not on its batch, padding or worker."""

    settings: ModelSettings
    keys: Tensor
    """The result of `derive_mask_keys`. As a tensor, it is an input of a captured step."""

    document_ids: Tensor

    def apply_dropout(self, states: Tensor, site: str) -> Tensor:
        """Apply inverted dropout to (documents, ...) states."""
        key, dropout_rate = self.keys[MASK_SITES.index(site)], self.settings.dropout
        mask = create_dropout_mask(
            key, self.document_ids, states[0].numel(), dropout_rate, scale=1 / (1 - dropout_rate)
        )
        return states * mask.view_as(states)

    def create_edge_mask(self, graph_name: str, node_count: int) -> Tensor:
        """Return a symmetric (documents, nodes, nodes) mask that is 0 on removed edges.

        A fraction `masked_graphs` of the documents lose a fraction `masked_edges` of their edges.
        """
        settings, ids = self.settings, self.document_ids
        graph_key = self.keys[len(MASK_SITES) + GRAPH_NAMES.index(graph_name)]
        is_unmasked_graph = create_dropout_mask(graph_key, ids, 1, settings.masked_graphs)
        edge_key = self.keys[MASK_SITES.index(f"{graph_name} edges")]
        pair_count = node_count * (node_count + 1) // 2
        triangle = create_dropout_mask(edge_key, ids, pair_count, settings.masked_edges)
        nodes = torch.arange(node_count, device=triangle.device)
        rows, columns = torch.maximum(nodes, nodes[:, None]), torch.minimum(nodes, nodes[:, None])
        return torch.maximum(triangle, is_unmasked_graph)[:, rows * (rows + 1) // 2 + columns]
