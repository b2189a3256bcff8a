"""Build a stored graph from a corpus, in resumable stages, on any executor."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.config.graph import GraphSettings
from dist_textgraph.config.text import MAX_VOCABULARY_SIZE, TextSettings
from dist_textgraph.corpus.shards import Corpus
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError, NewerFormatError
from dist_textgraph.graph import weights
from dist_textgraph.graph.build import document_tasks, sentence_tasks, word_tasks
from dist_textgraph.graph.build.stage_results import (
    DocumentStageResult,
    StageResult,
    VocabularyStageResult,
    WordEdgeStageResult,
)
from dist_textgraph.graph.checksums import compute_checksum
from dist_textgraph.graph.stored_graph import (
    MANIFEST_FILE_NAME,
    TOKEN_KINDS,
    GraphDataPaths,
    GraphManifest,
    StoredGraph,
    StoredSentences,
    remove_unreferenced_data,
)
from dist_textgraph.monitoring.progress import track_progress
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text import vocabulary
from dist_textgraph.text.sentences import Syntax
from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.tokenizer import LATEST_TOKENIZER_VERSION, TokenizerVersion
from dist_textgraph.utils.typing import Item, Result

log = logging.getLogger(__name__)


StageResultT = TypeVar("StageResultT", bound=StageResult)


@dataclass(frozen=True)
class GraphBuilder:
    """Builds the graph of `corpus` in `output_directory`.

    The stages select the vocabularies, store the document blocks, store the word-word edges and
    parse the sentences. The manifest is written last.
    """

    corpus: Corpus
    model: str
    stores_text: bool
    syntax: Syntax | None
    text_settings: TextSettings
    graph_settings: GraphSettings
    output_directory: StoragePath
    executor: Executor
    pending_manifest_path: StoragePath | None = field(default=None, kw_only=True)
    """If set, the manifest is written here, and the graph in `output_directory` is kept."""
    tokenizer_version: TokenizerVersion = LATEST_TOKENIZER_VERSION

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        return {
            "text": self.text_settings.model_dump(),
            "graph": self.graph_settings.model_dump(exclude={"path"}),
        }

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every input that determines the graph's content."""
        syntax = self.syntax and self.syntax.identity
        content = [self.tokenizer_version, self.corpus.fingerprint, self.settings, syntax]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def paths(self) -> GraphDataPaths:
        return GraphDataPaths.from_fingerprint(self.output_directory, self.fingerprint)

    def _open_existing_graph(self) -> StoredGraph | None:
        manifest_path = self.output_directory / MANIFEST_FILE_NAME
        if self.pending_manifest_path and self.pending_manifest_path.exists():
            manifest_path = self.pending_manifest_path
        if not manifest_path.exists():
            return None
        try:
            manifest = StoredGraph.open(manifest_path.parent).manifest
        except InputError as error:
            is_replaceable = self.pending_manifest_path or self.paths.directory.exists()
            if isinstance(error, NewerFormatError) or not is_replaceable:
                raise
            log.warning("%s is damaged; building the graph again", manifest_path)
            return None
        return StoredGraph(self.output_directory, manifest)

    def _is_intact(self, graph: StoredGraph) -> bool:
        names = sorted(graph.file_names)
        results = zip(names, self.executor.map(graph.is_file_intact, names), strict=True)
        damaged_names = [name for name, is_intact in results if not is_intact]
        if damaged_names:
            file = graph.paths.directory / damaged_names[0]
            log.warning("%s is missing or damaged; building the graph again", file)
            self.paths.work_directory.remove()
        return not damaged_names

    def would_replace_graph(self) -> bool:
        """Return whether `output_directory` contains a graph of other data or settings."""
        graph = self._open_existing_graph()
        if graph is None:
            return False
        builder = replace(self, tokenizer_version=graph.manifest.tokenizer_version)
        return graph.fingerprint != builder.fingerprint

    def build_graph(self) -> StoredGraph:
        """Build the graph, reusing a finished graph or finished stages with this fingerprint.

        A graph with a different fingerprint stays readable until the new manifest is written.
        """
        graph = self._open_existing_graph()
        if graph and graph.fingerprint == self.fingerprint and self._is_intact(graph):
            log.info("Reusing the graph in %s", self.output_directory)
            lacks_text = self.stores_text and not graph.manifest.has_text
            is_unchanged = not lacks_text and graph.manifest.syntax == self.syntax
            if is_unchanged and not self.pending_manifest_path:
                return graph
            return self._commit_graph(graph.manifest)
        sizes = self._run_stage(VocabularyStageResult, self._select_vocabularies)
        documents = self._run_stage(
            DocumentStageResult, partial(self._build_document_blocks, sizes)
        )
        word_edges = self._run_stage(
            WordEdgeStageResult, partial(self._build_word_edges, documents)
        )
        self._write_word_degrees(word_edges)
        settings = self.settings
        settings["text"]["stop_words"] = sizes.stop_words
        settings["graph"]["name_edges"] &= self.corpus.has_names or self.corpus.metadata.needs_names
        manifest = GraphManifest(
            fingerprint=self.fingerprint,
            settings=settings,
            model=self.model,
            tokenizer_version=self.tokenizer_version,
            origin=self.corpus.metadata,
            labels=[
                (*label_and_split, count)
                for label_and_split, count in self.corpus.label_counts.items()
            ],
            has_splits=self.corpus.has_splits,
            sentences=self._parse_sentences(),
            n_words=sizes.words,
            n_terms=sizes.terms,
            n_phrases=sizes.phrases,
            n_names=sizes.names,
            documents=documents.blocks,
            word_edges=word_edges.blocks,
            pruned_edges=word_edges.pruned,
        )
        return self._commit_graph(manifest)

    def _commit_graph(self, manifest: GraphManifest) -> StoredGraph:
        """Store the text if it is required, write the manifest, and remove unreferenced files."""
        manifest = manifest.model_copy(update={"syntax": self.syntax})  # the parser may have moved
        if self.stores_text and not manifest.has_text:
            write_texts = partial(document_tasks.write_shard_texts, self.paths)
            list(self._map_with_progress("Storing the text", write_texts, self.corpus.shards))
            manifest = manifest.model_copy(update={"has_text": True})
        graph = self._add_checksums(StoredGraph(self.output_directory, manifest))
        manifest_path = self.pending_manifest_path or self.output_directory / MANIFEST_FILE_NAME
        manifest_path.write_json(graph.manifest.model_dump())
        if self.pending_manifest_path:  # the kept graph may use other files of this directory
            self.paths.work_directory.remove()
        else:
            _remove_unreferenced_files(graph)
        return graph

    def _add_checksums(self, graph: StoredGraph) -> StoredGraph:
        names = sorted(graph.file_names - graph.manifest.checksums.keys())
        values = self.executor.map(
            compute_checksum, [self.paths.directory / name for name in names]
        )
        checksums = graph.manifest.checksums | dict(zip(names, values, strict=True))
        return StoredGraph(
            graph.directory, graph.manifest.model_copy(update={"checksums": checksums})
        )

    def _run_stage(
        self, result_type: type[StageResultT], compute_result: Callable[[], StageResultT]
    ) -> StageResultT:
        """Return the stored result of a stage, or run the stage and store its result."""
        result_path = self.paths.work_directory / result_type.file_name
        if result_path.exists():
            log.info("Reusing a finished stage: %s", result_path)
            return result_type.model_validate_json(result_path.read_bytes())
        result = compute_result()
        result_path.write_bytes(result.model_dump_json().encode())
        return result

    def _map_with_progress(
        self, title: str, task: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Run `task` on the executor. `title` is also a Prometheus label value."""
        return track_progress(title, self.executor.map(task, items), len(items))

    def _select_vocabularies(self) -> VocabularyStageResult:
        """Tokenize the corpus, and store the vocabulary of each token kind."""
        size_limits = {
            "words": self.text_settings.max_words,
            "terms": self.text_settings.max_terms,
            "phrases": self.text_settings.max_phrases,
            "names": MAX_VOCABULARY_SIZE if self.graph_settings.name_edges else 0,
        }
        bucket_count = self.executor.worker_count
        tokenize = partial(
            document_tasks.tokenize_shard,
            self.paths,
            self.tokenizer_version,
            size_limits,
            bucket_count,
        )
        word_count = sum(self._map_with_progress("Tokenizing", tokenize, self.corpus.shards))
        settings = self.text_settings.resolve_stop_words(word_count / self.corpus.row_count)
        tables = self._select_frequent_tokens(settings, size_limits, bucket_count)
        tables["words"] = self._finalize_word_vocabulary(tables["words"], settings)
        for kind, table in tables.items():
            self.paths.get_vocabulary_path(kind).write_batches(table)
        sizes = {kind: len(table) for kind, table in tables.items()}
        return VocabularyStageResult(**sizes, stop_words=settings.stop_words)

    def _select_frequent_tokens(
        self, settings: TextSettings, size_limits: dict[str, int], bucket_count: int
    ) -> dict[str, pa.RecordBatch]:
        """Merge the candidates of all buckets into one frequency table for each token kind."""
        empty_table = vocabulary.count_frequencies(TokenizedDocuments.create_empty(0))
        tables = dict.fromkeys(TOKEN_KINDS, empty_table)
        enabled_kinds = [kind for kind in TOKEN_KINDS if size_limits[kind]]
        tasks = list(product(enabled_kinds, range(bucket_count)))
        select = partial(
            document_tasks.select_candidate_tokens,
            self.paths,
            settings,
            self.tokenizer_version,
            size_limits,
            self.corpus.shards,
        )
        for candidates, (kind, _) in zip(
            self._map_with_progress("Counting", select, tasks), tasks, strict=True
        ):
            merged = pa.concat_batches([tables[kind], candidates])
            tables[kind] = vocabulary.select_most_frequent(merged, size_limits[kind])
        return tables

    def _finalize_word_vocabulary(
        self, table: pa.RecordBatch, settings: TextSettings
    ) -> pa.RecordBatch:
        """Drop the rare words of `table`, and add the `idf` column."""
        # text.stop_words=auto resolves to "none" only for short documents.
        has_short_documents = settings.stop_words == "none" != self.text_settings.stop_words
        default_min_count = (
            vocabulary.SHORT_DOCUMENT_MIN_COUNT
            if has_short_documents
            else vocabulary.PAPER_MIN_COUNT
        )
        words = vocabulary.drop_rare_words(table, settings.min_count, default_min_count)
        if settings.max_words and not len(words):
            self.paths.directory.remove()
            self.output_directory.remove_if_empty()
            raise InputError(
                f"{self.corpus.name}: no word is left after text.stop_words={settings.stop_words}, "
                f"text.min_count={settings.min_count} and text.max_share={settings.max_share}. "
                "Check those settings and data.text_column"
            )
        idf = weights.compute_idf(words["documents"].to_numpy(), self.corpus.row_count)
        return words.append_column("idf", pa.array(idf))

    def _build_document_blocks(self, sizes: VocabularyStageResult) -> DocumentStageResult:
        """Store each shard's document block, and sum the shards' window counts and name totals."""
        compute = partial(document_tasks.compute_shard_weights, self.paths, self.graph_settings)
        blocks, window_count = [], 0
        word_window_counts, name_totals = np.zeros(sizes.words, np.int64), np.zeros(sizes.names)
        for result in self._map_with_progress("Weighing", compute, self.corpus.shards):
            blocks.append(result.block)
            window_count += result.window_count
            word_window_counts += result.word_window_counts
            name_totals += result.name_totals
        self._set_vocabulary_column("names", "total", name_totals)
        return DocumentStageResult(
            blocks=blocks, windows=window_count, word_windows=word_window_counts.tolist()
        )

    def _build_word_edges(self, documents: DocumentStageResult) -> WordEdgeStageResult:
        """Store the PMI edges, pruned to at most `graph.max_word_edges`."""
        word_counts = self.paths.get_vocabulary_path("words").read_batch()["count"].to_numpy()
        if not documents.windows:
            return WordEdgeStageResult(blocks=[], sums=[0] * len(word_counts), pruned=0)
        width = self.graph_settings.window
        windows = word_tasks.WindowCounts(
            width, documents.windows, np.array(documents.word_windows)
        )
        build = partial(word_tasks.build_pmi_edges, self.paths, len(self.corpus.shards), windows)
        word_ranges = word_tasks.split_word_ranges(word_counts, width)
        results, histogram = [], np.zeros(weights.EVIDENCE_LEVEL_COUNT, np.int64)
        for result, range_histogram in self._map_with_progress("Linking words", build, word_ranges):
            results.append(result)
            histogram += range_histogram

        min_level = word_tasks.find_prune_threshold(histogram, self.graph_settings.max_word_edges)
        pruned_count = int(histogram[:min_level].sum())
        if pruned_count:
            log.warning(
                "Pruning the weakest %s of %s word-word edges to fit graph.max_word_edges",
                f"{pruned_count:,}",
                f"{histogram.sum():,}",
            )
            prune = partial(word_tasks.prune_edges, self.paths, len(word_counts), min_level)
            results = list(
                self._map_with_progress("Pruning", prune, [result.block for result in results])
            )
        return WordEdgeStageResult(
            blocks=[result.block for result in results],
            sums=np.concatenate([result.row_sums for result in results]).tolist(),
            pruned=pruned_count,
        )

    def _parse_sentences(self) -> list[StoredSentences]:
        if not self.syntax:
            return []
        parse = sentence_tasks.ParseChunkTask(self.paths, self.syntax, self.tokenizer_version)
        chunks = sentence_tasks.list_parse_chunks(self.corpus.shards)
        return list(self._map_with_progress("Parsing", parse, chunks))

    def _write_word_degrees(self, word_edges: WordEdgeStageResult) -> None:
        words = self.paths.get_vocabulary_path("words").read_batch()
        # A word's TF-IDF weights sum to its count times its IDF.
        tf_idf_sums = words["count"].to_numpy() * words["idf"].to_numpy()
        self._set_vocabulary_column("words", "degree", 1 + tf_idf_sums + np.array(word_edges.sums))

    def _set_vocabulary_column(self, kind: str, name: str, values: NDArray[np.float64]) -> None:
        """Add the column `name`, or replace it if an interrupted build already added it."""
        path = self.paths.get_vocabulary_path(kind)
        table = path.read_batch()
        columns = dict(zip(table.column_names, table.columns, strict=True))
        path.write_batches(pa.record_batch(columns | {name: values}))


def _remove_unreferenced_files(graph: StoredGraph) -> None:
    """Remove intermediate files, unpruned edge blocks and the data of earlier builds."""
    data_directory = graph.paths.directory
    for name in set(data_directory.list_directory()) - graph.file_names:
        (data_directory / name).remove()
    remove_unreferenced_data(graph.directory)
