"""`GraphSource`: the validated input of `train`, which is a stored graph or a corpus to build."""

import logging
from dataclasses import dataclass, replace

from dist_textgraph.config.settings import Settings
from dist_textgraph.corpus.shards import Corpus
from dist_textgraph.corpus.vectors import compute_vectors_fingerprint
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError
from dist_textgraph.graph.build.builder import GraphBuilder
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.pipeline.build import prepare_builder, read_corpus
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text.sentences import warn_if_truncated

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphSource:
    graph_or_builder: StoredGraph | GraphBuilder
    corpus: Corpus | None
    """None if only `--graph` was given."""

    fingerprint: str
    """Identifies the graph and any pretrained vectors."""

    def to_legacy(self) -> "GraphSource":
        """Return the source that builds this corpus as format 1 did, with that fingerprint."""
        source = self.graph_or_builder
        if not isinstance(source, GraphBuilder):
            return self
        builder = replace(source, tokenizer_version=1)
        fingerprint = self.fingerprint.replace(source.fingerprint, builder.fingerprint)
        return GraphSource(builder, self.corpus, fingerprint)

    def would_replace_graph(self) -> bool:
        source = self.graph_or_builder
        return isinstance(source, GraphBuilder) and source.would_replace_graph()

    def load_or_build_graph(
        self, settings: Settings, pending_manifest_path: StoragePath | None
    ) -> StoredGraph:
        graph = self.graph_or_builder
        if isinstance(graph, GraphBuilder):
            graph = replace(graph, pending_manifest_path=pending_manifest_path).build_graph()
        log.info("Graph: %s", graph)
        if settings.syntax.parser:
            max_characters = settings.syntax.max_characters
            warn_if_truncated(graph.truncated_document_count, graph.document_count, max_characters)
        return graph


def read_graph_source(
    settings: Settings,
    stored_graph: StoredGraph | None,
    scratch_directory: StoragePath,
    graph_directory: StoragePath,
    executor: Executor,
) -> GraphSource:
    """Read and check the input, without writing to `graph_directory`."""
    vectors_path = settings.table.vectors_path
    vectors_fingerprint = compute_vectors_fingerprint(vectors_path) if vectors_path else ""
    if stored_graph is None:
        builder = prepare_builder(settings, scratch_directory, graph_directory, executor)
        return GraphSource(builder, builder.corpus, builder.fingerprint + vectors_fingerprint)
    corpus = read_corpus(settings, scratch_directory, executor) if settings.data.path else None
    if corpus and corpus.fingerprint != stored_graph.manifest.origin.fingerprint:
        raise InputError(
            f"{stored_graph.directory} was built from other data than {settings.data.path}"
        )
    return GraphSource(stored_graph, corpus, stored_graph.fingerprint + vectors_fingerprint)
