"""The `self-trained` member: complement naive Bayes (Rennie et al., 2003), fitted by EM.

With X the (documents, terms) TF-IDF matrix, each round computes

    P = probabilities(teacher's margins + 3 * own margins), or the label where there is one
    N[t, c] = SMOOTHING + sum over classes k != c of (X^T P)[t, k]
    W[t, c] = -ln(N[t, c] / sum over terms u of N[u, c])

where both margins are divided by their spread. Unlabeled rows thus give weights to terms that occur
in no labeled row. The teacher, an SVM, stops small classes from absorbing the rows of a large one.
"""

import torch
from torch import Tensor

from dist_textgraph.models.blend.margins import compute_spread
from dist_textgraph.models.blend.members.linear import LinearMember
from dist_textgraph.models.blend.members.tf_idf import TfIdfMember
from dist_textgraph.models.linear.features import TfIdfFeatures, compute_tf_idf_features
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.labels import Split

ROUND_COUNT = 5
SMOOTHING = 0.3
STUDENT_WEIGHT = 3  # relative to the teacher, in the pseudo-labels
MIN_DOCUMENT_FREQUENCY = 2


class SelfTrainedMember(TfIdfMember):
    name = "self-trained"
    prior_weight = 0.45
    is_fallback = True
    dependencies = (LinearMember,)

    def __init__(self, context: TrainingContext, teacher: LinearMember) -> None:
        super().__init__(context)
        self._teacher, self._features = teacher.svm, SparseMatrix(self.vectors, context.device)

    @classmethod
    def is_applicable(cls, context: TrainingContext) -> bool:
        """Return whether most documents are in neither the train nor the val split."""
        labels = context.labels
        labeled_row_count = labels.train.global_row_count + labels.val.global_row_count
        return context.partition.graph.document_count > 2 * labeled_row_count

    def build_features(self) -> TfIdfFeatures:
        graph, documents = self.context.partition.graph, self.context.partition.documents
        terms = graph.read_term_vocabulary()
        return compute_tf_idf_features(
            documents.read_term_counts(),
            terms["token"],
            terms["documents"].to_numpy(),
            graph.document_count,
            MIN_DOCUMENT_FREQUENCY,
        )

    def fit(self, *splits: Split) -> Tensor:
        communicator, objective = self.context.communicator, self.context.objective
        margins = self._teacher.compute_margins()
        teacher_logits = margins / compute_spread(margins, communicator)
        for _ in range(ROUND_COUNT):
            student_logits = STUDENT_WEIGHT * margins / compute_spread(margins, communicator)
            probabilities = objective.head.compute_probabilities(teacher_logits + student_logits)
            for split in splits:
                indicators = objective.compute_indicators(split.targets, margins.shape[1])
                probabilities[split.rows] = indicators.float()
            self.weight = self._estimate_weight(probabilities)
            margins = self._features.multiply(self.weight)
        return margins

    def _estimate_weight(self, probabilities: Tensor) -> Tensor:
        """Return W, centered over the classes, followed by a zero row for the bias feature."""
        local_counts = self._features.T.multiply(probabilities)
        counts = self.context.communicator.all_reduce(local_counts)[:-1]
        complement_counts = (counts.sum(dim=1, keepdim=True) - counts).clamp(min=0) + SMOOTHING
        weight = -(complement_counts / complement_counts.sum(dim=0)).log()
        bias = weight.new_zeros(1, weight.shape[1])
        return torch.cat([weight - weight.mean(dim=1, keepdim=True), bias])
