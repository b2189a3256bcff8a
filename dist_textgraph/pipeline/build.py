"""The `build` command: read a corpus and store its graph."""

import logging

from dist_textgraph.config.settings import Overrides, Settings
from dist_textgraph.corpus.ingest import ingest_corpus
from dist_textgraph.corpus.labels import find_classes
from dist_textgraph.corpus.places import get_corpus_columns
from dist_textgraph.corpus.shards import Corpus
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError
from dist_textgraph.graph.build.builder import GraphBuilder
from dist_textgraph.graph.build.sentence_tasks import resolve_syntax
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.registry import get_model_spec
from dist_textgraph.pipeline.executors import start_executor
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.storage.path import StoragePath

BUILD_OVERRIDES = {
    "train.engine": None,
    "refresh.actors": 0,
    "refresh.mode": "before",
    "execution.device": "cpu",
}
"""A build needs no graph servers, refresh actors or GPUs, whatever a training config requests."""

log = logging.getLogger(__name__)


def build_graph(overrides: Overrides, output_url: str) -> StoredGraph:
    """Store a corpus's graph in the directory `output_url`, replacing any graph that is there."""
    settings = resolve_settings({**overrides, **BUILD_OVERRIDES})
    output_directory = StoragePath.from_url(output_url)
    output_directory.validate_directory()
    with start_executor(settings, output_directory) as executor:
        return run_build_stages(settings, output_directory, executor)


def run_build_stages(
    settings: Settings, output_directory: StoragePath, executor: Executor
) -> StoredGraph:
    with output_directory.create_temporary_directory() as scratch_directory:
        return prepare_builder(
            settings, scratch_directory, output_directory, executor
        ).build_graph()


def prepare_builder(
    settings: Settings,
    scratch_directory: StoragePath,
    output_directory: StoragePath,
    executor: Executor,
) -> GraphBuilder:
    """Load the parser and read the corpus. `output_directory` is untouched until the build runs."""
    syntax = resolve_syntax(settings.syntax)
    corpus = read_corpus(settings, scratch_directory, executor)
    stores_text = bool(settings.encoder.name)
    return GraphBuilder(
        corpus,
        settings.model.name,
        stores_text,
        syntax,
        settings.text,
        settings.graph,
        output_directory,
        executor,
    )


def read_corpus(settings: Settings, scratch_directory: StoragePath, executor: Executor) -> Corpus:
    """Copy `data.path` into shards in `scratch_directory`, and check that it can be trained on."""
    inputs, has_name_edges = get_model_spec(settings.model.name).inputs, settings.graph.name_edges
    requires_names = has_name_edges and inputs.names == "required"
    columns = get_corpus_columns(settings.data, requires_names, accepts_names=has_name_edges)
    corpus = ingest_corpus(settings.data, columns, scratch_directory, executor)
    classes = find_classes(corpus.label_counts, corpus.name)
    if not (corpus.has_text or corpus.has_names):
        raise InputError(
            f"{corpus.name}: no row has any text. "
            f"Check data.text_column={settings.data.text_column}"
        )
    log.info(
        "Corpus: %s documents, %s of them labelled, %d classes",
        f"{corpus.row_count:,}",
        f"{corpus.label_counts.total():,}",
        len(classes),
    )
    return corpus
