"""A nearest-centroid model, added from outside the package with one line of the registry."""

from contextlib import nullcontext

import torch

from dist_textgraph import TextGraphClassifier
from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.linear.learner import build_term_features
from dist_textgraph.models.linear.scorer import LinearScorer
from dist_textgraph.models.registry import MODELS
from dist_textgraph.models.spec import ModelSpec
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.training.learner import Learner
from tests.support.corpora import generate_labeled_tickets


class CentroidLearner(Learner):
    def __init__(self, context):
        self.context, (self.vocabulary, vectors) = context, build_term_features(context)
        self.vectors = SparseMatrix(vectors)
        self.weight = torch.zeros(vectors.shape[1], len(context.labels.classes))

    def train_epoch(self, epoch):
        train = self.context.labels.train
        one_hot_targets = torch.zeros(
            len(self.context.partition.documents), len(self.context.labels.classes)
        )
        one_hot_targets[train.rows, train.targets] = 1
        sums = self.context.communicator.all_reduce(self.vectors.T.multiply(one_hot_targets))
        sums[-1] = 0
        self.weight = torch.nn.functional.normalize(sums, dim=0)
        return 0.0 if epoch == 1 else None

    def compute_logits(self, rows):
        return self.vectors.multiply(self.weight)[rows]

    def save_or_load_state(self, checkpoint):
        checkpoint.register_replicated_tensors("centroids", {"weight": self.weight})

    def export_model(self):
        tables, arrays = {"terms": self.vocabulary}, {"weight": self.weight.numpy()}
        return ModelState(self.context.model, self.context.labels.classes, tables, arrays)

    def record_best_epoch(self): ...

    def finalize_model(self): ...


class CentroidSpec(ModelSpec):
    def open_learner(self, context):
        return nullcontext(CentroidLearner(context))

    def load_scorer(self, state, head, device):
        return LinearScorer(state, device)


def test_external_model_trains_saves_and_predicts(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "centroids", CentroidSpec())
    train_rows, test_rows = (
        [row for row in generate_labeled_tickets(300, seed) if row["label"]] for seed in (0, 1)
    )
    model = TextGraphClassifier("centroids")
    model.fit([row["text"] for row in train_rows], [row["label"] for row in train_rows]).save(
        tmp_path / "run"
    )
    loaded = TextGraphClassifier.load(tmp_path / "run")
    assert loaded.model == "centroids"
    assert (
        loaded.score([row["text"] for row in test_rows], [row["label"] for row in test_rows]) > 0.7
    )
