"""The sampled engine against the exact engine and a stock DistDGL loop. Needs two hosts."""

import io
import math
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from statistics import mean, median
from typing import Any

import psutil

from dist_textgraph.cluster.dgl.sampler import DglSampler
from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.sampled_learner import SampledLearner
from dist_textgraph.monitoring.events import EpochEvent, ignore_event
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import Learner
from dist_textgraph.training.loop import run_training_loop
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.stock_dgl import run_stock_epochs
from tools.benchmarks.tables import format_percent, print_header, print_row
from tools.benchmarks.training_context import compute_test_accuracy

ACCURACY_MARGIN, MAX_STOCK_EPOCH_COUNT = 0.007, 60

LearningCurve = list[tuple[float, float]]
"""Each epoch's seconds and test accuracy."""


@dataclass
class EngineComparison:
    """Each list has an entry for each seed."""

    exact_accuracies: list[float] = field(default_factory=list)
    sampled_accuracies: list[float] = field(default_factory=list)
    sampled_curves: list[LearningCurve] = field(default_factory=list)
    stock_curves: list[LearningCurve] = field(default_factory=list)

    @property
    def target_accuracy(self) -> float:
        return mean(self.exact_accuracies) - ACCURACY_MARGIN

    def compute_seconds_to_target(self, curve: LearningCurve) -> float:
        elapsed_seconds = 0.0
        for seconds, accuracy in curve:
            elapsed_seconds += seconds
            if accuracy >= self.target_accuracy:
                return elapsed_seconds
        return math.inf


def _measure_time_to_accuracy(corpus_name: str, benchmark: BenchmarkContext) -> None:
    """The sampled engine's times include validation; the stock loop's are training steps only."""
    time_titles = ("Ours, s", "Stock, s", "Ours an epoch", "Stock an epoch")
    print_header("Corpus", "Exact", "Sampled", "Target", *time_titles)
    overrides = benchmark.get_textgcn_overrides(corpus_name)
    result = _compare_engines(benchmark, overrides, stock_seed_count=benchmark.repeat_count)
    curve_sets = (result.sampled_curves, result.stock_curves)
    print_row(
        corpus_name,
        format_percent(result.exact_accuracies),
        format_percent(result.sampled_accuracies),
        format_percent([result.target_accuracy]),
        *(median(map(result.compute_seconds_to_target, curves)) for curves in curve_sets),
        *(median(seconds for curve in curves for seconds, _ in curve) for curves in curve_sets),
    )


measure_r8 = partial(_measure_time_to_accuracy, "r8")
measure_ohsumed = partial(_measure_time_to_accuracy, "ohsumed")


def measure_places(benchmark: BenchmarkContext) -> None:
    print_header("Corpus", "Exact", "Sampled")
    result = _compare_engines(benchmark, benchmark.get_places_overrides(), stock_seed_count=0)
    print_row("places", *map(format_percent, (result.exact_accuracies, result.sampled_accuracies)))


def measure_traffic(benchmark: BenchmarkContext) -> None:
    """Measure the bytes that rank 0's host sends in one step on the large corpus."""
    print_header("Exact, MB", "Sampled, MB", "Documents in a batch")
    overrides = benchmark.get_textgcn_overrides("large")
    graph = build_graph(overrides, str(benchmark.work_directory / "graph"))
    print_row(*_run_on_two_workers(partial(_measure_worker_traffic, graph)))


def _run_on_two_workers(job: partial) -> Any:
    with open_ray_executor(2, "cpu", thread_count=1) as executor:
        return executor.run_on_all_workers(job, ignore_event)


def _compare_engines(
    benchmark: BenchmarkContext, overrides: dict[str, Any], stock_seed_count: int
) -> EngineComparison:
    graph = build_graph(overrides, str(benchmark.work_directory / "graph"))
    return _run_on_two_workers(
        partial(_compare_on_worker, graph, overrides, benchmark.seed_count, stock_seed_count)
    )


def _compare_on_worker(
    graph: StoredGraph,
    overrides: dict[str, Any],
    seed_count: int,
    stock_seed_count: int,
    worker: WorkerContext,
) -> EngineComparison:
    settings = (resolve_settings(overrides | {"train.seed": seed}) for seed in range(seed_count))
    contexts = [create_training_context(item, graph, worker, None) for item in settings]
    result = EngineComparison()
    for context in contexts:
        run_training_loop(exact_learner := ExactLearner(context), context)
        result.exact_accuracies.append(compute_test_accuracy(exact_learner, context))
    with contexts[0].open_sampler() as sampler:
        for context in contexts:
            learner = SampledLearner(context, sampler, io.BytesIO())
            result.sampled_curves.append(_record_learning_curve(learner, context))
            result.sampled_accuracies.append(compute_test_accuracy(learner, context))
        for context in contexts[:stock_seed_count]:
            arguments = (context, sampler, worker.job_name, result.target_accuracy)
            result.stock_curves.append(sampler._thread.submit(_run_stock_loop, *arguments).result())
    return result


def _record_learning_curve(learner: Learner, context: TrainingContext) -> LearningCurve:
    curve = []

    def record_epoch(event: EpochEvent) -> None:
        curve.append((event.seconds, compute_test_accuracy(learner, context)))

    run_training_loop(learner, context, on_epoch=record_epoch)
    return curve


def _run_stock_loop(
    context: TrainingContext, sampler: DglSampler, job_name: str, target_accuracy: float
) -> LearningCurve:
    curve, epochs = [], run_stock_epochs(context, sampler, f"{job_name}-{context.train.seed}")
    for seconds, accuracy in islice(epochs, MAX_STOCK_EPOCH_COUNT):
        curve.append((seconds, accuracy))
        if accuracy >= target_accuracy:
            break
    return curve


def _measure_worker_traffic(graph: StoredGraph, worker: WorkerContext) -> tuple[float, float, int]:
    """Return the megabytes of an exact step and of a sampled step, and the latter's batch size."""
    context = create_training_context(resolve_settings({}), graph, worker, None)
    exact_megabytes = _measure_epoch_megabytes(ExactLearner(context))
    with context.open_sampler() as sampler:
        learner = SampledLearner(context, sampler, io.BytesIO())
        batch_size = context.labels.train.global_row_count // learner.batch_count
        return exact_megabytes, _measure_epoch_megabytes(learner) / learner.batch_count, batch_size


def _measure_epoch_megabytes(learner: Learner) -> float:
    def read_sent_bytes() -> int:
        return psutil.net_io_counters(pernic=True)["eth0"].bytes_sent

    learner.train_epoch(1)  # excludes one-time transfers
    start_bytes = read_sent_bytes()
    learner.train_epoch(2)
    return (read_sent_bytes() - start_bytes) / 1e6
