"""`TrainingJob`: each worker fits the model on its partition and writes its shard of the output."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import torch
from torch import Tensor

from dist_textgraph.artifacts.predictions import create_prediction_rows
from dist_textgraph.artifacts.saved_model import save_model
from dist_textgraph.artifacts.splits import create_split_rows
from dist_textgraph.config.settings import Settings
from dist_textgraph.config.train import TrainSettings
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.errors import JobError
from dist_textgraph.evaluation.metrics import HeldOutScores
from dist_textgraph.evaluation.run_metrics import TrainingMetrics
from dist_textgraph.evaluation.shrinkage import Shrinkage
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.kernels.selection import get_backend
from dist_textgraph.models.registry import BASELINE, get_model_spec
from dist_textgraph.monitoring.events import ThrottledStatusReporter, ignore_event
from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from dist_textgraph.runtime.threads import set_thread_count
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.training.checkpoint.manager import CheckpointManager
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.controller import TrainingController
from dist_textgraph.training.graph_sampler import NeighborSampler
from dist_textgraph.training.labels import load_labels
from dist_textgraph.training.learner import Learner
from dist_textgraph.training.loop import run_training_loop
from dist_textgraph.training.objective import SingleLabelObjective
from dist_textgraph.training.shrinkage import fit_shrinkage

ROWS_PER_PREDICTION_SHARD = 100_000


@dataclass(frozen=True)
class _ModelOutput:
    logits: Tensor
    """Of all local rows."""

    val_logits: Tensor
    """Of the local validation rows, before any fit to them."""

    shrinkage: Shrinkage | None


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """Shard files are named after their first row, so that their names sort in input order."""

    settings: Settings
    graph: StoredGraph
    model_directory: StoragePath
    checkpoint_directory: StoragePath
    prediction_shard_directory: StoragePath
    split_shard_directory: StoragePath
    memory_budget: float
    fits_baseline: bool

    def __call__(self, worker: WorkerContext) -> TrainingMetrics:
        context = create_training_context(
            self.settings, self.graph, worker, self.checkpoint_directory, self.memory_budget
        )
        try:
            metrics = self._train_model(context)
            if self.fits_baseline:
                metrics["linear"] = _fit_baseline(context)
        except (MemoryError, RuntimeError) as error:
            if not (memory_name := _identify_exhausted_memory(error)):
                raise
            plan = get_model_spec(self.settings.model.name).plan_resources(self.settings)
            hint = plan.out_of_memory_hint
            if isinstance(error, torch.OutOfMemoryError) and self.settings.execution.cuda_graphs:
                hint += ", or set execution.cuda_graphs=false"
            raise JobError(f"{memory_name} ran out: add --workers, or {hint}") from error
        return metrics

    def _train_model(self, context: TrainingContext) -> TrainingMetrics:
        spec, test = get_model_spec(context.model.name), context.labels.test
        with spec.open_learner(context) as learner:
            state = run_training_loop(learner, context, context.controller.emit_from_rank_zero)
            output = _compute_output(learner, context)
            model_state, extra_metrics = learner.export_model(), learner.get_extra_metrics()
        context.controller.report_status("writing the results")
        self._write_predictions(context, output.logits)
        self._write_splits(context, output.logits, output.val_logits)
        if context.communicator.rank == 0:
            model_state = replace(
                model_state,
                tokenizer_version=self.graph.manifest.tokenizer_version,
                shrinkage=output.shrinkage,
            )
            save_model(self.model_directory, model_state, self.graph.manifest.origin)
        metrics = TrainingMetrics(
            model=context.model.name,
            engine=spec.get_engine(self.settings),
            transductive=spec.inputs.corpus_graph,
            epochs=state.epoch_count,
            best_epoch=state.best_epoch,
            val=context.compute_scores(context.labels.val, output.val_logits),
            test=context.compute_scores(test, output.logits[test.rows]),
        )
        if context.device != "cpu":
            metrics["kernel_backend"] = get_backend(context.device).name
        if context.encoder.name:
            metrics["truncated"] = _count_truncated_documents(context)
        return cast(TrainingMetrics, {**metrics, **extra_metrics})

    def _write_predictions(self, context: TrainingContext, logits: Tensor) -> None:
        documents = context.partition.documents
        ids = documents.read_columns("id")["id"]
        for start in range(0, len(ids), ROWS_PER_PREDICTION_SHARD):
            row_slice = slice(start, start + ROWS_PER_PREDICTION_SHARD)
            predictions = context.objective.head.predict_classes(logits[row_slice])
            rows = create_prediction_rows(
                ids[row_slice].combine_chunks(), predictions, context.labels.classes
            )
            shard_name = _get_shard_name(documents.start + start)
            (self.prediction_shard_directory / shard_name).write_batches(rows)

    def _write_splits(self, context: TrainingContext, logits: Tensor, val_logits: Tensor) -> None:
        documents, labels, head = (
            context.partition.documents,
            context.labels,
            context.objective.head,
        )
        if not len(documents):
            return
        splits = {"train": labels.train, "val": labels.val, "test": labels.test}
        held_out_logits = {"val": val_logits, "test": logits[labels.test.rows]}
        rows = create_split_rows(
            documents.read_columns("id", "label"),
            {name: split.rows.cpu().numpy() for name, split in splits.items()},
            {name: head.predict_classes(values) for name, values in held_out_logits.items()},
            labels.classes,
        )
        (self.split_shard_directory / _get_shard_name(documents.start)).write_batches(rows)


def create_training_context(
    settings: Settings,
    graph: StoredGraph,
    worker: WorkerContext,
    checkpoint_directory: StoragePath | None,
    memory_budget: float = float("inf"),
) -> TrainingContext:
    """A collective. Without `checkpoint_directory`, there are no checkpoints and no encoder."""
    set_thread_count(worker.thread_count)
    CapturedFunction.is_enabled = settings.execution.cuda_graphs
    partition = GraphPartition(graph, worker.rank, worker.world_size)
    communicator = Communicator(worker.rank, worker.world_size, worker.device)
    checkpoints = None
    if checkpoint_directory:
        checkpoints = CheckpointManager(checkpoint_directory, partition, communicator)
    controller = TrainingController(
        communicator,
        emit=worker.emit,
        report_status=ThrottledStatusReporter(worker.emit) if worker.rank == 0 else ignore_event,
        checkpoints=checkpoints,
        checkpoint_interval_seconds=settings.execution.checkpoint_seconds,
        is_stopping=worker.is_stopping,
    )
    return TrainingContext(
        partition=partition,
        labels=load_labels(partition, communicator, settings.data, settings.train.seed),
        objective=SingleLabelObjective(),
        model=settings.model,
        table=settings.table,
        train=settings.train,
        encoder=settings.encoder,
        refresh=settings.refresh,
        communicator=communicator,
        controller=controller,
        memory_budget=memory_budget,
        checkpoint_directory=checkpoint_directory or graph.directory,
        open_sampler=partial(_open_sampler, worker, graph, settings.train.seed),
        open_auxiliary_workers=worker.open_auxiliary_workers,
    )


def _open_sampler(
    worker: WorkerContext, graph: StoredGraph, seed: int
) -> AbstractContextManager[NeighborSampler]:
    from dist_textgraph.cluster.dgl.graph_service import start_graph_service  # imports Ray

    layout = SamplerGraphLayout(graph, worker.world_size)
    return start_graph_service(worker, layout.offsets.tolist(), layout.build_in_edges, seed)


def _compute_output(learner: Learner, context: TrainingContext) -> _ModelOutput:
    """Return the final model's logits, shrunk toward the class prior. A collective."""
    documents, val_rows = context.partition.documents, context.labels.val.rows
    logits = learner.compute_logits(torch.arange(len(documents), device=context.device))
    if not logits.isfinite().all():
        raise JobError(
            "the predictions are not finite; "
            f"try a lower train.learning_rate than {context.train.learning_rate:g}"
        )
    val_logits = logits[val_rows] if learner.val_logits is None else learner.val_logits
    if documents.graph.is_legacy:
        return _ModelOutput(logits, val_logits, None)
    has_features = learner.find_rows_with_features()
    if has_features is None:
        has_features = documents.read_text_hashes() != 0
    shrinkage, head = fit_shrinkage(context, val_logits), context.objective.head
    return _ModelOutput(
        head.shrink_logits(logits, shrinkage, has_features),
        head.shrink_logits(val_logits, shrinkage, has_features[val_rows.cpu().numpy()]),
        shrinkage,
    )


def _count_truncated_documents(context: TrainingContext) -> int:
    # transformers takes seconds to import.
    from dist_textgraph.models.encoder.truncation import count_truncated_documents
    from dist_textgraph.models.encoder.version import EncoderVersion

    version = EncoderVersion(context.checkpoint_directory, 0)
    local_count = count_truncated_documents(version, context.partition.documents)
    return int(context.communicator.all_reduce_counts(local_count))


def _fit_baseline(context: TrainingContext) -> HeldOutScores:
    """Fit the baseline to convergence, with default settings and no checkpoints or events."""
    controller = TrainingController(
        context.communicator,
        report_status=context.controller.report_status,
        is_stopping=context.controller.is_stopping,
    )
    context = replace(context, train=TrainSettings(seed=context.train.seed), controller=controller)
    with BASELINE.open_learner(context) as learner:
        run_training_loop(learner, context)
        output = _compute_output(learner, context)
    val, test = context.labels.val, context.labels.test
    return HeldOutScores(
        val=context.compute_scores(val, output.val_logits),
        test=context.compute_scores(test, output.logits[test.rows]),
    )


def _identify_exhausted_memory(error: Exception) -> str | None:
    if isinstance(error, torch.OutOfMemoryError):
        return "the GPU's memory"
    # torch raises a plain RuntimeError when a CPU allocation fails.
    return "memory" if isinstance(error, MemoryError) or "CPUAllocator" in str(error) else None


def _get_shard_name(first_row: int) -> str:
    return f"{first_row:012}.arrow"
