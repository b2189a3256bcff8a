"""`LinearLearner`, and the steps of its set-up that the blend's SVM members share."""

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.linear.features import (
    TfIdfFeatures,
    compute_tf_idf_features,
    find_rows_with_terms,
)
from dist_textgraph.models.linear.svm import LinearSvm, is_coordinate_descent_suitable
from dist_textgraph.models.state_dicts import convert_to_arrays
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.labels import Split
from dist_textgraph.training.learner import Learner

CANDIDATE_SCALES = torch.logspace(0, 4, 17, base=2).tolist()
DEFAULT_SCALE = 4.0


class LinearLearner(Learner):
    """logits = scale * margins of an SVM over terms. An epoch is one step of the solver.

    The validation rows select `scale` and are scored. The final model is then fitted to them too.
    """

    stops_early = False

    def __init__(self, context: TrainingContext) -> None:
        self._output_device, context = context.device, select_solver_context(context)
        self.context, self.scale = context, DEFAULT_SCALE
        self.vocabulary, vectors = build_term_features(context)
        self.svm = create_svm(context, vectors)
        self.svm.set_training_rows(context.labels.train)

    def train_epoch(self, epoch: int) -> float | None:
        if self.svm.is_solved:
            return None
        self.context.controller.report_status(f"the linear model, step {epoch}")
        self.context.controller.trained_document_count += len(self.context.labels.train.rows)
        self.svm.run_step()
        return self.svm.compute_loss()

    def compute_logits(self, rows: Tensor) -> Tensor:
        return (self.svm.compute_margins(rows) * self.scale).to(self._output_device)

    def record_best_epoch(self) -> None:
        """The problem is convex, so the latest weights are the best."""

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        self.svm.save_or_load_state(checkpoint)

    def finalize_model(self) -> None:
        labels = self.context.labels
        if labels.val.global_row_count:
            self.scale = self._select_scale(labels.val)
            self.val_logits = self.compute_logits(labels.val.rows)
            self.svm.fit(labels.train, labels.val, max_step_count=self.context.train.epochs)

    def _select_scale(self, val: Split) -> float:
        """Return the candidate with the lowest validation loss."""
        margins, smoothing = self.svm.compute_margins(val.rows), compute_platt_smoothing(val)
        local_losses = [
            self.context.objective.compute_loss(margins * scale, val.targets, smoothing)
            for scale in CANDIDATE_SCALES
        ]
        losses = self.context.communicator.all_reduce(torch.stack(local_losses))
        return CANDIDATE_SCALES[int(losses.argmin())]

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        return find_rows_with_terms(self.svm.vectors)

    def export_model(self) -> ModelState:
        arrays = convert_to_arrays({"weight": self.svm.weight * self.scale})
        tables = {"terms": self.vocabulary}
        return ModelState(self.context.model, self.context.labels.classes, tables, arrays)


def compute_platt_smoothing(split: Split) -> float:
    """Return the label smoothing that prevents overconfident calibration on a few easy rows."""
    return 1 / (split.global_row_count + 2)


def select_solver_context(context: TrainingContext) -> TrainingContext:
    """Move `context` to the CPU if coordinate descent suits it, even on a worker with a GPU.

    On a GPU, Newton steps launch many small kernels, and synchronize with the host between them.
    """
    if is_coordinate_descent_suitable(context.communicator.world_size, context.model.linear_cost):
        return context.move_to_host()
    return context


def create_svm(context: TrainingContext, vectors: csr_array) -> LinearSvm:
    return LinearSvm(
        vectors,
        len(context.labels.classes),
        context.model.linear_cost,
        context.objective,
        context.controller,
        context.communicator,
    )


def build_term_features(context: TrainingContext) -> TfIdfFeatures:
    tokens = context.partition.graph.read_term_vocabulary()["token"]
    return build_labeled_features(context, context.partition.documents.read_term_counts(), tokens)


def build_labeled_features(
    context: TrainingContext, counts: csr_array, tokens: pa.Array
) -> TfIdfFeatures:
    """Vectorize `counts` with the vocabulary and idf of the train and val rows. A collective."""
    train, val = context.labels.train, context.labels.val
    labeled_rows = torch.cat([train.rows, val.rows]).cpu().numpy()
    local_frequencies = np.bincount(counts[labeled_rows].indices, minlength=counts.shape[1])
    frequencies = context.communicator.all_reduce_counts(local_frequencies)
    labeled_row_count = train.global_row_count + val.global_row_count
    return compute_tf_idf_features(counts, tokens, frequencies, labeled_row_count)
