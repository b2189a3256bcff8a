"""Read access to a contiguous range of a stored graph's documents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from dist_textgraph.graph import name_edges
from dist_textgraph.graph.stored_graph import (
    StoredBlock,
    StoredGraph,
    StoredSentences,
    arrow_to_csr,
)
from dist_textgraph.graph.weights import compute_degree_scales
from dist_textgraph.kernels.cpu.csr import AxisMapping, SparseBlock, assemble_csr
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text.sentences import SENTENCE_SCHEMA

DOCUMENT_COST = 4  # the cost of a document's dense operations, in edges
CHUNK_COST = 4_000_000


@dataclass(frozen=True)
class DocumentRange:
    """Documents `start` to `stop`, exclusive. Row indices are relative to `start`."""

    graph: StoredGraph
    start: int
    stop: int

    @classmethod
    def from_graph(cls, graph: StoredGraph) -> "DocumentRange":
        """Return the range of all documents in `graph`."""
        return cls(graph, 0, graph.document_count)

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def node_ids(self) -> NDArray[np.int64]:
        """The documents' canonical node ids."""
        return self.graph.word_count + np.arange(self.start, self.stop)

    def split_evenly(self, range_count: int | None = None) -> list["DocumentRange"]:
        """Split into `range_count` ranges of about equal cost, measured in edges.

        By default, use enough ranges that each costs less than about `CHUNK_COST`.
        """
        blocks = self.graph.manifest.documents
        row_offsets = np.cumsum([0, *(block.rows for block in blocks)])
        cumulative_costs = np.cumsum(
            [0, *(block.edges + DOCUMENT_COST * block.rows for block in blocks)]
        )
        start_cost, stop_cost = np.interp([self.start, self.stop], row_offsets, cumulative_costs)
        range_count = range_count or 1 + int((stop_cost - start_cost) / CHUNK_COST)
        boundary_costs = np.linspace(start_cost, stop_cost, range_count + 1)
        boundaries = np.interp(boundary_costs, cumulative_costs, row_offsets).round().astype(int)
        return [DocumentRange(self.graph, *bounds) for bounds in pairwise(boundaries.tolist())]

    def read_columns(self, *names: str) -> pa.Table:
        """Read the columns in `names`, out of `id`, `label` and `split`."""
        batches = (batch.select(names) for batch in self._iter_batches())
        return pa.Table.from_batches(batches, pa.schema(dict.fromkeys(names, pa.string())))

    def read_text_hashes(self) -> NDArray[np.uint64]:
        """Read the hash of each normalized text: 0 if it is empty, or if the graph is legacy."""
        if self.graph.is_legacy or not len(self):
            return np.zeros(len(self), np.uint64)
        return np.concatenate([batch["text_hash"].to_numpy() for batch in self._iter_batches()])

    def read_word_weights(self) -> csr_array:
        """Read the unnormalized TF-IDF weights, of shape (documents, words)."""
        return self._read_matrix("words", self.graph.word_count)

    def read_term_counts(self) -> csr_array:
        """Read the term counts, of shape (documents, terms)."""
        return self._read_matrix("terms", self.graph.manifest.n_terms)

    def read_phrase_counts(self) -> csr_array:
        """Read the phrase counts, of shape (documents, phrases)."""
        return self._read_matrix("phrases", self.graph.manifest.n_phrases)

    def read_name_vectors(self) -> csr_array:
        """Read the rows of the name matrix S, of shape (documents, name words)."""
        return self._read_matrix("names", self.graph.name_word_count)

    def compute_scales(self) -> NDArray[np.float32]:
        """Return the documents' entries on the diagonal of D^-1/2, including name edges in D."""
        degrees = np.concatenate(
            [[], *(batch["degree"].to_numpy() for batch in self._iter_batches())]
        )
        if self.graph.name_word_count:
            vectors = self.read_name_vectors()
            totals = self.graph.read_name_vocabulary()["total"].to_numpy()
            # The stored degree already counts the self-loop, which is the self-similarity.
            degrees += name_edges.sum_similarities(vectors, totals) - name_edges.has_name(vectors)
        return compute_degree_scales(degrees)

    def build_normalized_edges(self) -> tuple[csr_array, NDArray[np.float32]]:
        """Return the normalized document-word edges and self-loop weights.

        The graph must have no name edges.
        """
        rows = AxisMapping(np.arange(len(self)), self.compute_scales())
        words = AxisMapping(np.arange(self.graph.word_count), self.graph.word_scales)
        edges = assemble_csr(
            [SparseBlock(self.read_word_weights(), rows, words)], (len(self), self.graph.word_count)
        )
        return edges, rows.scales**2

    def read_texts(self, rows: NDArray[np.int64] | None = None) -> pa.LargeStringArray:
        """Read the raw text at the ascending indices `rows`, or of every document by default."""
        rows = np.arange(len(self)) if rows is None else rows
        batches = self._read_rows(
            rows, self.graph.manifest.documents, self.graph.paths.get_texts_path
        )
        arrays = [pa.array([], pa.string()), *(batch["text"] for batch in batches)]
        return pa.concat_arrays([array.cast(pa.large_string()) for array in arrays])

    def read_sentences(self, rows: NDArray[np.int64]) -> Iterator[pa.RecordBatch]:
        """Yield the parsed sentences at the ascending indices `rows`, in at least one batch."""
        if not len(rows):
            yield pa.RecordBatch.from_pylist([], SENTENCE_SCHEMA)
        yield from self._read_rows(
            rows, self.graph.manifest.sentences, self.graph.paths.get_sentences_path
        )

    def compute_unnamed_mask(self) -> NDArray[np.bool_]:
        """Return a mask of the documents whose self-loop the name block does not supply."""
        if not self.graph.name_word_count:
            return np.ones(len(self), bool)
        return ~name_edges.has_name(self.read_name_vectors())

    def _read_rows(
        self,
        rows: NDArray[np.int64],
        blocks: Sequence[StoredBlock | StoredSentences],
        get_path: Callable[[int], StoragePath],
    ) -> Iterator[pa.RecordBatch]:
        global_rows = self.start + rows
        for block in blocks:
            start, stop = global_rows.searchsorted([block.first_row, block.first_row + block.rows])
            if start < stop:
                batch = self.graph.read_batch(get_path(block.first_row))
                yield batch.take(global_rows[start:stop] - block.first_row)

    def _read_matrix(self, column_name: str, column_count: int) -> csr_array:
        matrices = [
            arrow_to_csr(batch[column_name], column_count) for batch in self._iter_batches()
        ]
        return vstack([csr_array((0, column_count), dtype=np.float32), *matrices], format="csr")

    def _iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the slice of each stored document block that lies in this range."""
        for block in self.graph.manifest.documents:
            start = max(self.start - block.first_row, 0)
            stop = min(self.stop - block.first_row, block.rows)
            if start < stop:
                yield self.graph.read_batch(self.graph.paths.directory / block.file)[start:stop]
