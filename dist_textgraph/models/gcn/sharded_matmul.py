"""The product of a sampled block and the sharded embeddings, computed by their owners.

A block reads many more embeddings than it has rows. Its edges are therefore sent to the workers
that own the embeddings, which return partial sums. The backward pass sends the rows' gradients to
the same workers. Neither an embedding nor its gradient leaves its worker.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.graph.sampler_layout import NodeIds
from dist_textgraph.kernels.cpu.csr import compact_columns, create_csr_view
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.runtime.transfer import copy_to_device


class ShardedEmbeddingMatmul:
    """Computes `block` @ W_0, where rank r owns columns `offsets[r]` to `offsets[r + 1]`.

    The constructor and both methods are collectives.
    """

    def __init__(
        self, block: csr_array, offsets: NodeIds, local_node_count: int, communicator: Communicator
    ) -> None:
        self._communicator, rank = communicator, communicator.rank
        shards = [block[:, start:stop] for start, stop in pairwise(offsets)]
        counts = communicator.all_gather_counts([block.shape[0], *(shard.nnz for shard in shards)])
        self._sent_row_counts = [block.shape[0]] * communicator.world_size
        self._received_row_counts = counts[:, 0].tolist()
        edge_counts = counts[rank, 1:].tolist(), counts[:, 1 + rank].tolist()

        row_lengths = self._exchange_arrays(
            [np.diff(shard.indptr).astype(np.int32) for shard in shards],
            self._sent_row_counts,
            self._received_row_counts,
        )
        columns = [shard.indices.astype(np.int32) for shard in shards]
        self._received_edges = create_csr_view(
            self._exchange_arrays([shard.data for shard in shards], *edge_counts),
            self._exchange_arrays(columns, *edge_counts),
            np.r_[0, row_lengths.cumsum()],
            local_node_count,
        )

    def forward(self, embeddings: Tensor) -> Tensor:
        """Return the (block rows, width) product, given this worker's `embeddings`."""
        communicator = self._communicator
        partial_sums = SparseMatrix(self._received_edges, communicator.device).multiply(embeddings)
        terms = communicator.all_to_all(
            partial_sums, self._received_row_counts, self._sent_row_counts
        )
        return terms.unflatten(0, (communicator.world_size, self._sent_row_counts[0])).sum(dim=0)

    def backward(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient of the local embeddings that any worker read, and their rows."""
        communicator, device = self._communicator, self._communicator.device
        row_gradients = communicator.all_to_all(
            gradient.repeat(communicator.world_size, 1),
            self._sent_row_counts,
            self._received_row_counts,
        )
        rows, edges = compact_columns(self._received_edges)
        return SparseMatrix(edges, device).T.multiply(row_gradients), copy_to_device(rows, device)

    def _exchange_arrays(
        self, arrays: list[NDArray[Any]], send_counts: list[int], receive_counts: list[int]
    ) -> NDArray[Any]:
        """Send `arrays[r]` to rank r through host memory, and return what the ranks sent here."""
        message = torch.from_numpy(np.concatenate(arrays))
        return self._communicator.all_to_all(message, send_counts, receive_counts).numpy()
