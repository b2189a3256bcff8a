import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from dist_textgraph.models.linear.learner import LinearLearner
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import (
    build_test_graph,
    create_test_context,
    generate_labeled_tickets,
    write_parquet,
)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize(("cost", "subclass_count"), [(0.1, 1), (1, 1), (10, 1), (1, 10)])
def test_margins_match_scikit_learn(tmp_path, cost, subclass_count):
    rows = [
        row | {"text": f"{row['text']} only{row['id']}"} for row in generate_labeled_tickets(400)
    ]
    for index, row in enumerate(rows):
        row["label"] = row["label"] and f"{row['label']}{index % subclass_count}"
    graph = build_test_graph(write_parquet(tmp_path / "data.parquet", rows), tmp_path / "graph")
    context = create_test_context(graph, {"model.linear_cost": cost})
    learner = LinearLearner(context)
    run_training_loop(learner, context)

    train_rows = [row for row in rows if row["label"] and row["split"] == "train"]
    vectorizer = TfidfVectorizer(sublinear_tf=True).fit(row["text"] for row in train_rows)
    svm = LinearSVC(C=cost, tol=1e-7, max_iter=100_000, random_state=0)
    svm.fit(
        vectorizer.transform(row["text"] for row in train_rows),
        [row["label"] for row in train_rows],
    )
    expected = svm.decision_function(vectorizer.transform(row["text"] for row in rows))
    actual = learner.compute_logits(torch.arange(400)) / learner.scale
    assert np.abs(actual.numpy() - expected).max() < 0.02
