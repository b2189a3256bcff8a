"""MAD (Chen et al., 2020): the mean cosine distance between a document's nodes.

It falls toward 0 as a layer smooths all nodes into one state.
"""

from collections.abc import Iterable

import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.models.maskgcn.network import MaskGCN
from dist_textgraph.models.maskgcn.sentence_batch import iter_padded_batches


def compute_mean_distances(states: Tensor, is_node: Tensor) -> Tensor:
    """Return the MAD of each document that has at least two nodes.

    For unit vectors u, the cosines of all ordered pairs add up to |sum u|^2 - sum |u|^2.
    """
    unit_states, node_counts = normalize(states, dim=2) * is_node[..., None], is_node.sum(dim=1)
    cosine_sums = unit_states.sum(dim=1).square().sum(dim=1) - unit_states.square().sum(dim=(1, 2))
    return (1 - cosine_sums / (node_counts * (node_counts - 1)))[node_counts > 1]


@torch.no_grad()
def compute_mad_by_layer(
    network: MaskGCN, encoded_chunks: Iterable[pa.RecordBatch], communicator: Communicator
) -> dict[str, float | None]:
    """Average each layer's MAD over all workers' documents. A collective."""
    device = communicator.device
    sums_and_counts = {name: torch.zeros(2, device=device) for name in network.layer_names}
    for encoded_sentences in encoded_chunks:
        for _, batch in iter_padded_batches(encoded_sentences, device):
            for name, states, is_node in network.iter_layer_outputs(batch):
                distances = compute_mean_distances(states, is_node)
                sums_and_counts[name][0] += distances.sum()
                sums_and_counts[name][1] += len(distances)
    totals = {
        name: communicator.all_reduce(pair).tolist() for name, pair in sums_and_counts.items()
    }
    return {name: total / count if count else None for name, (total, count) in totals.items()}
