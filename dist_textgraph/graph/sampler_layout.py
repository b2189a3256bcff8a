"""The stored graph as a neighbor sampler serves it: each worker's nodes with all their in-edges.

A sampler draws from all in-edges of a node, but self-loops and edges from name words must always be
kept. Each node therefore has a companion node that stores those edges.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.graph.partition import GraphPartition, build_self_loops
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.kernels.cpu.csr import AxisMapping, SparseBlock, assemble_csr

NodeIds = NDArray[np.int64]


@dataclass(frozen=True)
class SamplerGraphLayout:
    """Converts between canonical ids and sampler ids, and builds each worker's in-edges.

    Each worker owns a contiguous range of sampler ids, in this order: its words, its documents, the
    companions of those words and documents, and its name words.
    """

    graph: StoredGraph
    world_size: int

    @cached_property
    def _document_offsets(self) -> NodeIds:
        ranges = DocumentRange.from_graph(self.graph).split_evenly(self.world_size)
        return np.array([0, *(documents.stop for documents in ranges)])

    @cached_property
    def _word_counts(self) -> NodeIds:
        return self._count_round_robin(self.graph.word_count)

    @cached_property
    def _node_counts(self) -> NodeIds:
        return self._word_counts + np.diff(self._document_offsets)

    @cached_property
    def offsets(self) -> NodeIds:
        """Worker r owns the sampler ids from `offsets[r]` to `offsets[r + 1]`, exclusive."""
        name_counts = self._count_round_robin(self.graph.name_word_count)
        return np.r_[0, np.cumsum(2 * self._node_counts + name_counts)]

    def _count_round_robin(self, count: int) -> NodeIds:
        """Return how many of `count` items each worker owns under round-robin assignment."""
        return np.array(
            [len(range(rank, count, self.world_size)) for rank in range(self.world_size)]
        )

    def locate_nodes(self, sampler_ids: NodeIds) -> tuple[NodeIds, NodeIds]:
        """Return each node's owner rank, and its index among that worker's nodes."""
        owner_ranks = self.offsets.searchsorted(sampler_ids, side="right") - 1
        return owner_ranks, sampler_ids - self.offsets[owner_ranks]

    def to_sampler_ids(self, canonical_ids: NodeIds) -> NodeIds:
        word_indices, word_ranks = np.divmod(canonical_ids, self.world_size)
        document_rows = canonical_ids - self.graph.word_count
        document_ranks = self._document_offsets[:-1].searchsorted(document_rows, side="right") - 1
        local_rows = document_rows - self._document_offsets[document_ranks]
        document_indices = self._word_counts[document_ranks] + local_rows
        return np.where(
            document_rows < 0,
            self.offsets[word_ranks] + word_indices,
            self.offsets[document_ranks] + document_indices,
        )

    def to_canonical_ids(self, sampler_ids: NodeIds) -> NodeIds:
        owner_ranks, local_indices = self.locate_nodes(sampler_ids)
        document_rows = local_indices - self._word_counts[owner_ranks]
        document_ids = self.graph.word_count + self._document_offsets[owner_ranks] + document_rows
        return np.where(
            document_rows < 0, local_indices * self.world_size + owner_ranks, document_ids
        )

    def get_companion_ids(self, sampler_ids: NodeIds) -> NodeIds:
        return sampler_ids + self._node_counts[self.locate_nodes(sampler_ids)[0]]

    def is_name_word(self, sampler_ids: NodeIds) -> NDArray[np.bool_]:
        owner_ranks, local_indices = self.locate_nodes(sampler_ids)
        return local_indices >= 2 * self._node_counts[owner_ranks]

    def build_in_edges(self, rank: int) -> csr_array:
        """Return worker `rank`'s normalized in-edges, of shape (local nodes, all sampler ids).

        Other workers' documents are read one range at a time, and only their edges to this worker's
        nodes are kept.
        """
        partition = GraphPartition(self.graph, rank, self.world_size)
        first_id = self.offsets[rank]
        first_companion_row = self._node_counts[rank]

        def to_rows(mapping: AxisMapping, first_row: int = 0) -> AxisMapping:
            return AxisMapping(mapping.indices - first_id + first_row, mapping.scales)

        word_ids = self.to_sampler_ids(np.arange(self.graph.word_count))
        words, names = AxisMapping(word_ids, self.graph.word_scales), self._map_name_words()
        local_words = words.select(partition.word_ids)
        local_name_indices = np.arange(rank, self.graph.name_word_count, self.world_size)
        name_rows = to_rows(names.select(local_name_indices))
        documents = self._map_documents(partition.documents)
        document_companions = to_rows(documents, first_companion_row)
        blocks = [
            *partition.iter_word_edge_blocks(to_rows(words), words),
            SparseBlock(partition.documents.read_word_weights(), to_rows(documents), words),
            build_self_loops(to_rows(local_words, first_companion_row), local_words),
            build_self_loops(document_companions, documents),
            SparseBlock(partition.documents.read_name_vectors(), document_companions, names),
        ]
        for chunk in DocumentRange.from_graph(self.graph).split_evenly():
            sources = self._map_documents(chunk)
            word_in_edges = chunk.read_word_weights()[:, partition.word_ids].T.tocsr()
            blocks.append(SparseBlock(word_in_edges, to_rows(local_words), sources))
            if len(local_name_indices):
                name_in_edges = chunk.read_name_vectors()[:, local_name_indices].T.tocsr()
                blocks.append(SparseBlock(name_in_edges, name_rows, sources))
        return assemble_csr(blocks, (self.offsets[rank + 1] - first_id, self.offsets[-1]))

    def _map_name_words(self) -> AxisMapping:
        """Return the name words' sampler ids, with scale 1: they only relay the name block."""
        indices, owner_ranks = np.divmod(np.arange(self.graph.name_word_count), self.world_size)
        sampler_ids = self.offsets[owner_ranks] + 2 * self._node_counts[owner_ranks] + indices
        return AxisMapping(sampler_ids, np.ones(len(indices), np.float32))

    def _map_documents(self, documents: DocumentRange) -> AxisMapping:
        return AxisMapping(self.to_sampler_ids(documents.node_ids), documents.compute_scales())
