"""`MemoryBank`: the source of a training step's edges, word sums and document vectors."""

from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.graph.sampler_layout import NodeIds, SamplerGraphLayout
from dist_textgraph.graph.stored_graph import arrow_to_csr, csr_to_arrow
from dist_textgraph.kernels.cpu.csr import compact_columns
from dist_textgraph.models.degraph.network import BatchNeighborhood
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.training.batch_sampler import LengthBucketSampler, RowIndices
from dist_textgraph.training.graph_sampler import ALL_EDGES, NeighborSampler


class MemoryBank(Protocol):
    """In the constructors, `train_rows` are the training rows of this worker's partition, and
    `node_ids` are the canonical ids of the *local rows*, which the batch sampler assigned to it.
    """

    def load_vectors(self, vectors: Tensor, word_sums: Tensor) -> None:
        """Replace the contents with the vectors of `train_rows` and all of P. A collective."""

    def read_neighborhood(self, indices: RowIndices) -> BatchNeighborhood:
        """Return the neighborhood of the local rows at `indices`."""


class LocalMemoryBank:
    """The exact engine's bank: a worker holds all of P, and its local rows' edges and vectors."""

    def __init__(
        self,
        partition: GraphPartition,
        communicator: Communicator,
        train_rows: RowIndices,
        node_ids: NodeIds,
        batch_sampler: LengthBucketSampler,
    ) -> None:
        self.communicator, self.node_ids, self.batch_sampler = communicator, node_ids, batch_sampler
        edges, loop_weights = partition.documents.build_normalized_edges()
        columns = {"edges": csr_to_arrow(edges[train_rows]), "loop": loop_weights[train_rows]}
        local_rows = batch_sampler.distribute_rows(pa.record_batch(columns))
        self.edges = arrow_to_csr(local_rows["edges"], partition.graph.word_count)
        self.loop_weights: NDArray[np.float32] = local_rows["loop"].to_numpy()

    def load_vectors(self, vectors: Tensor, word_sums: Tensor) -> None:
        width = vectors.shape[1]
        column = pa.FixedSizeListArray.from_arrays(vectors.numpy().ravel(), width)
        local_rows = self.batch_sampler.distribute_rows(pa.record_batch({"vector": column}))
        self.vectors = local_rows["vector"].flatten().to_numpy().reshape(-1, width)
        self.word_sums = word_sums

    def read_neighborhood(self, indices: RowIndices) -> BatchNeighborhood:
        device = self.communicator.device
        columns, edges = compact_columns(self.edges[indices])
        word_ids = copy_to_device(columns, device)
        return BatchNeighborhood(
            edges=SparseMatrix(edges, device),
            loop_weights=copy_to_device(self.loop_weights[indices], device),
            document_ids=copy_to_device(self.node_ids[indices], device),
            bank_vectors=copy_to_device(self.vectors[indices], device),
            word_ids=word_ids,
            word_sums=self.word_sums.index_select(0, word_ids),
        )


class RemoteMemoryBank:
    """The sampled engine's bank: edges, P and vectors are all sharded over the graph servers."""

    def __init__(
        self,
        partition: GraphPartition,
        communicator: Communicator,
        train_rows: RowIndices,
        node_ids: NodeIds,
        sampler: NeighborSampler,
        width: int,
    ) -> None:
        self.communicator, self.node_ids, self.sampler = communicator, node_ids, sampler
        self.owned_word_ids = partition.word_ids
        self.owned_document_ids = partition.documents.node_ids[train_rows]
        self.layout = SamplerGraphLayout(partition.graph, communicator.world_size)
        self.table = sampler.create_table("bank", width)

    def load_vectors(self, vectors: Tensor, word_sums: Tensor) -> None:
        to_sampler_ids, word_ids = self.layout.to_sampler_ids, self.owned_word_ids
        self.communicator.barrier()  # no worker may read while another writes
        self.table.write_rows(to_sampler_ids(word_ids), word_sums[word_ids].cpu())
        self.table.write_rows(to_sampler_ids(self.owned_document_ids), vectors)
        self.communicator.barrier()

    def read_neighborhood(self, indices: RowIndices) -> BatchNeighborhood:
        communicator, sampler, layout = self.communicator, self.sampler, self.layout
        documents = layout.to_sampler_ids(self.node_ids[indices])
        with communicator.timer("sampling"):
            words, edges = compact_columns(sampler.sample_neighbors(documents, ALL_EDGES))
            loop_edges = sampler.sample_neighbors(layout.get_companion_ids(documents), ALL_EDGES)
        with communicator.timer("fetching"):
            values = self.table.read_rows(np.r_[words, documents])
        device = communicator.device
        values = copy_to_device(values, device)
        return BatchNeighborhood(
            edges=SparseMatrix(edges, device),
            loop_weights=copy_to_device(loop_edges.data, device),
            document_ids=copy_to_device(self.node_ids[indices], device),
            bank_vectors=values[len(words) :],
            word_ids=copy_to_device(layout.to_canonical_ids(words), device),
            word_sums=values[: len(words)],
        )
