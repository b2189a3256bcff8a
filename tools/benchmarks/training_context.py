"""A single-worker `TrainingContext`, for benchmarks that call a learner directly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.encoder.version import EncoderVersion, fetch_encoder_files
from dist_textgraph.monitoring.events import ignore_event
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import Learner
from tools.benchmarks.context import BenchmarkContext


def create_local_context(
    benchmark: BenchmarkContext, name: str, overrides: Mapping[str, Any]
) -> TrainingContext:
    """Contexts with the same `name` share a graph, an encoder and memory banks."""
    settings = resolve_settings(overrides)
    directory = StoragePath.from_url(benchmark.work_directory / name)
    if settings.graph.path:
        graph = StoredGraph.open(StoragePath.from_url(settings.graph.path))
    else:
        graph = build_graph(overrides, str(directory / "graph"))
    pretrained_encoder = EncoderVersion(directory, 0)
    if settings.encoder.name and not pretrained_encoder.directory.exists():
        pretrained_encoder.save_files(fetch_encoder_files(settings.encoder))
    worker = WorkerContext(0, 1, "cpu", torch.get_num_threads(), ignore_event)
    context = create_training_context(settings, graph, worker, None)
    return replace(context, checkpoint_directory=directory)


def compute_test_accuracy(learner: Learner, context: TrainingContext) -> float:
    test = context.labels.test
    return context.compute_scores(test, learner.compute_logits(test.rows))["accuracy"]
