"""One worker's partition of a stored graph, as blocks of D^-1/2 (A + I) D^-1/2."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array

from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.kernels.cpu.csr import AxisMapping, SparseBlock, assemble_csr


@dataclass(frozen=True)
class GraphPartition:
    """Worker `rank` owns a contiguous range of documents and every `world_size`-th word.

    Words are sorted by frequency, so round-robin assignment balances the high-degree nodes.
    """

    graph: StoredGraph
    rank: int = 0
    world_size: int = 1

    @cached_property
    def documents(self) -> DocumentRange:
        return DocumentRange.from_graph(self.graph).split_evenly(self.world_size)[self.rank]

    @cached_property
    def word_ids(self) -> NDArray[np.int64]:
        return np.arange(self.rank, self.graph.word_count, self.world_size)

    @property
    def node_ids(self) -> NDArray[np.int64]:
        """The canonical ids of this worker's nodes: its words, then its documents."""
        return np.r_[self.word_ids, self.documents.node_ids]

    @property
    def max_local_word_count(self) -> int:
        """The largest number of words that any worker owns."""
        return -(-self.graph.word_count // self.world_size)

    @cached_property
    def round_robin_word_mapping(self) -> AxisMapping:
        """Each word's degree scale, and its index in the concatenation of all workers' words.

        Every worker's words are padded to `max_local_word_count`, as collectives require.
        """
        local_indices, owner_ranks = np.divmod(np.arange(self.graph.word_count), self.world_size)
        return AxisMapping(
            owner_ranks * self.max_local_word_count + local_indices, self.graph.word_scales
        )

    def mask_remote_words(self, words: AxisMapping) -> AxisMapping:
        """Return `words` with the index -1 for each word that another worker owns."""
        return words.apply_mask(np.arange(self.graph.word_count) % self.world_size == self.rank)

    def build_adjacency(self) -> csr_array:
        """Return the square block over all words, then this worker's documents.

        Words are ordered by `round_robin_word_mapping`. Document rows are complete except for the
        name block. Word rows are partial: their sum over all workers is the complete row.
        """
        words = self.round_robin_word_mapping
        document_edges = self.documents.read_word_weights()
        padded_word_count = self.world_size * self.max_local_word_count
        documents = AxisMapping(
            padded_word_count + np.arange(len(self.documents)), self.documents.compute_scales()
        )
        blocks = [
            *self.iter_word_edge_blocks(words, words),
            build_self_loops(self.mask_remote_words(words), words),
            SparseBlock(document_edges.T.tocsr(), words, documents),
            SparseBlock(document_edges, documents, words),
            build_self_loops(
                documents.apply_mask(self.documents.compute_unnamed_mask()), documents
            ),
        ]
        return assemble_csr(blocks, (padded_word_count + len(self.documents),) * 2)

    def build_name_factor(self) -> csr_array:
        """Return this worker's rows of F = D^-1/2 S. The normalized name block is F F^T."""
        return diags_array(self.documents.compute_scales()) @ self.documents.read_name_vectors()

    def iter_word_edge_blocks(
        self, rows: AxisMapping, columns: AxisMapping
    ) -> Iterator[SparseBlock]:
        """Yield the word-word edges in the rows of this worker's words."""
        rows = self.mask_remote_words(rows)
        for word_slice, edges in self.graph.iter_word_edges():
            yield SparseBlock(edges, rows.select(word_slice), columns)


def build_self_loops(rows: AxisMapping, columns: AxisMapping) -> SparseBlock:
    """Return an identity block, positioned and scaled by `rows` and `columns`."""
    return SparseBlock(eye_array(len(rows.indices), dtype=np.float32, format="csr"), rows, columns)
