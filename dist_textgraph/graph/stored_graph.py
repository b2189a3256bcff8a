"""The stored graph: a manifest and logical shards, independent of the worker count.

Canonical node ids number the words by descending frequency, then the documents in input order.
Weights are stored unnormalized, with the degrees that normalize them. See docs/formats.md.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.sparse import csr_array

from dist_textgraph.corpus.labels import LabelCounts, find_classes
from dist_textgraph.corpus.metadata import CorpusMetadata
from dist_textgraph.errors import InputError
from dist_textgraph.graph.checksums import read_verified_batch
from dist_textgraph.graph.weights import compute_degree_scales
from dist_textgraph.kernels.cpu.csr import create_csr_view
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text.sentences import Syntax
from dist_textgraph.text.tokenizer import TOKENIZERS, Tokenizer, TokenizerVersion

FORMAT_VERSION = 2
MANIFEST_FILE_NAME = "graph.json"
TOKEN_KINDS = ("words", "terms", "phrases", "names")

_DATA_DIRECTORY_PATTERN = re.compile(r"data-[0-9a-f]{16}")


class StoredBlock(BaseModel):
    """A file that stores a contiguous range of matrix rows. `rows` and `edges` are counts."""

    file: str
    first_row: int
    rows: int
    edges: int


class StoredSentences(BaseModel):
    """A contiguous range of parsed documents. `rows` and `truncated` are counts."""

    first_row: int
    rows: int
    truncated: int


class GraphManifest(BaseModel):
    """The content of graph.json. The field names are part of the stored format."""

    format_version: int = FORMAT_VERSION
    fingerprint: str
    """A hash of the corpus and of the settings as the user specified them."""
    settings: dict[str, dict[str, Any]]
    """The effective settings, with corpus-dependent values resolved."""
    model: str
    """The name of the model that the graph was built for."""
    tokenizer_version: TokenizerVersion = 1
    origin: CorpusMetadata
    labels: list[tuple[str, str | None, int]]
    """(label, split, row count) for each combination in the corpus."""
    has_splits: bool
    has_text: bool = False
    """Whether the documents' raw text is stored too."""
    syntax: Syntax | None = None
    sentences: list[StoredSentences] = []
    n_words: int
    n_terms: int
    n_phrases: int
    n_names: int
    documents: list[StoredBlock]
    word_edges: list[StoredBlock]
    pruned_edges: int
    checksums: dict[str, int] = {}
    """The CRC-32 of each data file, by name. Format 1 has none."""


@dataclass(frozen=True)
class GraphDataPaths:
    """The file paths in one build's data directory.

    The manifest's fingerprint selects the directory, so writing the manifest replaces a graph
    atomically.
    """

    directory: StoragePath

    @classmethod
    def from_fingerprint(cls, graph_directory: StoragePath, fingerprint: str) -> "GraphDataPaths":
        return cls(graph_directory / f"data-{fingerprint[:16]}")

    def get_vocabulary_path(self, kind: str) -> StoragePath:
        return self.directory / f"{kind}.arrow"

    def get_texts_path(self, first_row: int) -> StoragePath:
        return self.directory / f"texts-{first_row:012}.arrow"

    def get_sentences_path(self, first_row: int) -> StoragePath:
        return self.directory / f"sentences-{first_row:012}.arrow"

    @property
    def work_directory(self) -> StoragePath:
        """The directory of intermediate files, which is removed when the build finishes."""
        return self.directory / "work"

    def get_work_path(self, kind: str, index: int) -> StoragePath:
        return self.work_directory / f"{kind}-{index:05}.arrow"


@dataclass(frozen=True)
class StoredGraph:
    """Read access to a finished graph. Arrays are read from storage on demand."""

    directory: StoragePath
    manifest: GraphManifest

    @classmethod
    def open(cls, directory: StoragePath) -> "StoredGraph":
        """Read the manifest in `directory`, or raise `InputError` if there is none."""
        directory.validate_directory()
        manifest_path = directory / MANIFEST_FILE_NAME
        if not manifest_path.exists():
            raise InputError(f"{directory} is not a stored graph: it has no {MANIFEST_FILE_NAME}")
        return cls(directory, manifest_path.read_versioned_json(GraphManifest, FORMAT_VERSION))

    def __str__(self) -> str:
        if self.manifest.syntax and not self.word_count:
            return f"{self.document_count:,} documents, with --parser {self.manifest.syntax.parser}"
        summary = (
            f"{self.document_count:,} documents, {self.word_count:,} words, "
            f"{self.edge_count:,} edges"
        )
        return (
            f"{summary}, {self.name_word_count:,} name words" if self.name_word_count else summary
        )

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def tokenizer(self) -> Tokenizer:
        return TOKENIZERS[self.manifest.tokenizer_version]

    @property
    def is_legacy(self) -> bool:
        """Whether the graph has format 1's tokens, and no text hashes.

        Training on such a graph reproduces the results of release 0.1.0.
        """
        return self.manifest.tokenizer_version == 1

    @property
    def paths(self) -> GraphDataPaths:
        return GraphDataPaths.from_fingerprint(self.directory, self.fingerprint)

    @property
    def file_names(self) -> set[str]:
        """The names of the data files that the manifest refers to."""
        blocks = self.manifest.documents + self.manifest.word_edges
        paths = [self.paths.get_vocabulary_path(kind) for kind in TOKEN_KINDS]
        paths += [
            self.paths.get_sentences_path(chunk.first_row) for chunk in self.manifest.sentences
        ]
        if self.manifest.has_text:
            paths += [
                self.paths.get_texts_path(block.first_row) for block in self.manifest.documents
            ]
        return {path.name for path in paths} | {block.file for block in blocks}

    def read_batch(self, file: StoragePath) -> pa.RecordBatch:
        """Read one of the data files, or raise `InputError` if it is missing or damaged."""
        return read_verified_batch(file, self.manifest.checksums.get(file.name))

    def list_missing_files(self) -> list[str]:
        return sorted(self.file_names.difference(self.paths.directory.list_directory()))

    def is_file_intact(self, name: str) -> bool:
        try:
            self.read_batch(self.paths.directory / name)
        except InputError:
            return False
        return True

    @cached_property
    def document_count(self) -> int:
        return sum(block.rows for block in self.manifest.documents)

    @property
    def word_count(self) -> int:
        return self.manifest.n_words

    @property
    def name_word_count(self) -> int:
        return self.manifest.n_names

    @property
    def edge_count(self) -> int:
        """The number of entries of A + I, excluding the name block, which is never materialized."""
        word_edge_count = sum(block.edges for block in self.manifest.word_edges)
        return (
            2 * self.document_word_edge_count
            + word_edge_count
            + self.word_count
            + self.document_count
        )

    @property
    def document_word_edge_count(self) -> int:
        """The number of document-word edges, counted in one direction."""
        return sum(block.edges for block in self.manifest.documents)

    @property
    def truncated_document_count(self) -> int:
        return sum(chunk.truncated for chunk in self.manifest.sentences)

    @property
    def label_counts(self) -> LabelCounts:
        return Counter({(label, split): count for label, split, count in self.manifest.labels})

    @property
    def classes(self) -> list[str]:
        return find_classes(self.label_counts, str(self.directory))

    def read_word_vocabulary(self) -> pa.RecordBatch:
        """Return the words' frequency table, with the extra columns `idf` and `degree`."""
        return self.read_batch(self.paths.get_vocabulary_path("words"))

    @cached_property
    def word_scales(self) -> NDArray[np.float32]:
        """The words' entries on the diagonal of D^-1/2."""
        return compute_degree_scales(self.read_word_vocabulary()["degree"].to_numpy())

    def read_term_vocabulary(self) -> pa.RecordBatch:
        return self.read_batch(self.paths.get_vocabulary_path("terms"))

    def read_phrase_vocabulary(self) -> pa.RecordBatch:
        return self.read_batch(self.paths.get_vocabulary_path("phrases"))

    def read_name_vocabulary(self) -> pa.RecordBatch:
        """Return the name words' frequency table, with the name matrix's column sums as `total`."""
        return self.read_batch(self.paths.get_vocabulary_path("names"))

    def iter_word_edges(self) -> Iterator[tuple[slice, csr_array]]:
        """Yield each stored word-word block as (word id slice, unnormalized PMI rows)."""
        for block in self.manifest.word_edges:
            rows = self.read_batch(self.paths.directory / block.file)["words"]
            yield (
                slice(block.first_row, block.first_row + block.rows),
                arrow_to_csr(rows, self.word_count),
            )


def remove_unreferenced_data(directory: StoragePath) -> None:
    """Remove the data directories in `directory` that its manifest, if any, does not refer to."""
    names = set(filter(_DATA_DIRECTORY_PATTERN.fullmatch, directory.list_directory()))
    with suppress(InputError):  # an unreadable manifest may refer to any of them
        if (directory / MANIFEST_FILE_NAME).exists():
            names.discard(StoredGraph.open(directory).paths.directory.name)
        for name in names:
            (directory / name).remove()
    directory.remove_if_empty()


def csr_to_arrow(matrix: csr_array) -> pa.LargeListArray:
    """Encode a sparse matrix as an Arrow column, with a list of (index, weight) for each row."""
    entries = pa.StructArray.from_arrays([matrix.indices, matrix.data], ["index", "weight"])
    return pa.LargeListArray.from_arrays(matrix.indptr.astype(np.int64), entries)


def arrow_to_csr(column: pa.LargeListArray, column_count: int) -> csr_array:
    """Return a read-only CSR view of a column that `csr_to_arrow` encoded."""
    offsets: NDArray[np.int64] = column.offsets.to_numpy()
    indices, weights = (field.to_numpy() for field in column.flatten().flatten())
    return create_csr_view(weights, indices, offsets - offsets[0], column_count)
