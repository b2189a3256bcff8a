"""`TrainingContext`: what a learner may use."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from torch import Tensor

from dist_textgraph.config.model import EncoderSettings, ModelSettings, TableSettings
from dist_textgraph.config.train import RefreshSettings, TrainSettings
from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerPool
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.evaluation.metrics import Scores, compute_scores, count_class_predictions
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.training.controller import TrainingController
from dist_textgraph.training.graph_sampler import NeighborSampler
from dist_textgraph.training.labels import Labels, Split
from dist_textgraph.training.objective import Objective


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """One worker's data, settings and services.

    Only learners and blend members receive it. They pass single fields to the solvers, samplers
    and optimizers below them.
    """

    partition: GraphPartition
    labels: Labels
    objective: Objective

    model: ModelSettings
    table: TableSettings
    train: TrainSettings
    encoder: EncoderSettings
    refresh: RefreshSettings

    communicator: Communicator
    controller: TrainingController

    memory_budget: float
    """The bytes that this worker may plan to use. It is the same on every rank."""

    checkpoint_directory: StoragePath
    """Shared by all processes of the job. It also holds the files that checkpoints depend on."""

    open_sampler: Callable[[], AbstractContextManager[NeighborSampler]]
    """Starts the graph servers of the sampled engine. A collective."""

    open_auxiliary_workers: Callable[[], AbstractContextManager[AuxiliaryWorkerPool | None]]
    """Gives access to the workers that the model's `ResourcePlan` requested, if there are any."""

    @property
    def device(self) -> str:
        return self.communicator.device

    def move_to_host(self) -> "TrainingContext":
        """Return a copy whose device is the CPU. `controller` still has the worker's device."""
        train, val, test = (
            replace(split, rows=split.rows.cpu(), targets=split.targets.cpu())
            for split in (self.labels.train, self.labels.val, self.labels.test)
        )
        labels = replace(self.labels, train=train, val=val, test=test)
        return replace(self, labels=labels, communicator=replace(self.communicator, device="cpu"))

    def compute_scores(self, split: Split, logits: Tensor) -> Scores | None:
        """Score `split` over all workers, given the logits of its local rows. None if empty."""
        if not split.global_row_count:
            return None
        y_true = split.targets.cpu().numpy()
        y_pred = self.objective.head.select_classes(logits).cpu().numpy()
        label_names = self.labels.label_names
        counts = count_class_predictions(y_true, y_pred, len(label_names))
        return compute_scores(self.communicator.all_reduce_counts(counts), label_names)
