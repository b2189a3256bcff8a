"""The driver's side of training: run the workers, follow their events and merge their output."""

import logging
from dataclasses import dataclass
from functools import partial

from dist_textgraph.artifacts.history import History
from dist_textgraph.artifacts.lease import Lease
from dist_textgraph.artifacts.predictions import write_predictions
from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.config.settings import Settings
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.evaluation.run_metrics import TrainingMetrics
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.monitoring.events import EpochEvent, Event, TrainingStartedEvent, publish_event
from dist_textgraph.monitoring.progress import Progress
from dist_textgraph.pipeline.planning import get_memory_budget, should_fit_baseline
from dist_textgraph.runtime.signals import stop_on_sigterm
from dist_textgraph.storage.path import StoragePath

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitResult:
    metrics: TrainingMetrics
    history: list[EpochEvent]


def fit_model(
    settings: Settings,
    graph: StoredGraph,
    run: RunDirectory,
    lease: Lease,
    scratch_directory: StoragePath,
    executor: Executor,
) -> FitResult:
    """Train on all workers, and write the run's model, history, predictions and splits."""
    from dist_textgraph.pipeline.training_job import TrainingJob  # torch takes seconds to import

    job = TrainingJob(
        settings=settings,
        graph=graph,
        model_directory=run.model,
        checkpoint_directory=run.checkpoints,
        prediction_shard_directory=scratch_directory / "predictions",
        split_shard_directory=scratch_directory / "splits",
        memory_budget=get_memory_budget(executor),
        fits_baseline=should_fit_baseline(settings, graph, executor),
    )
    history = History(run.history)
    with Progress("Training", settings.train.epochs) as progress, stop_on_sigterm() as stop_event:
        try:
            on_event = partial(_handle_event, lease, history, progress)
            metrics = executor.run_on_all_workers(job, on_event, stop_event)
        except BaseException:
            if history.epochs and not lease.is_lost:
                history.try_to_save()
            raise
    history.save()
    if metrics["best_epoch"] < metrics["epochs"]:
        log.info("Kept epoch %d, the best on the validation rows", metrics["best_epoch"])
    if settings.encoder.name and metrics.get("truncated"):
        log.warning(
            "The encoder truncated %s of %s documents at its token limit (encoder.max_tokens)",
            f"{metrics['truncated']:,}",
            f"{graph.document_count:,}",
        )
    _merge_shards(job.prediction_shard_directory, run.predictions)
    _merge_shards(job.split_shard_directory, run.splits)
    return FitResult(metrics, history.epochs)


def _handle_event(lease: Lease, history: History, progress: Progress, event: Event) -> None:
    lease.raise_if_lost()
    publish_event(event)
    match event:
        case TrainingStartedEvent():
            history.epochs = list(event.history)
            progress.advance(len(event.history) - progress.completed_count)
        case EpochEvent() if event.is_finite:
            history.append_epoch(event)
            progress.advance(note=str(event))
        case str():
            progress.show_status(event)


def _merge_shards(shard_directory: StoragePath, output_path: StoragePath) -> None:
    names = [name for name in shard_directory.list_directory() if name.endswith(".arrow")]

    def write_output() -> None:
        write_predictions(output_path, ((shard_directory / name).read_batch() for name in names))

    output_path.call_with_retry(write_output)
