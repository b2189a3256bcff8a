import numpy as np
import pyarrow as pa
import pytest
import torch

from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.scorer import InductiveGCNScorer
from tests.support.corpora import build_test_graph, create_test_context, generate_labeled_tickets


@pytest.mark.parametrize("layer_count", [1, 2, 3])
def test_scorer_reproduces_logits_of_documents_without_embeddings(tmp_path, tickets, layer_count):
    graph = build_test_graph(tickets, tmp_path / "graph")
    learner = ExactLearner(create_test_context(graph, {"model.layers": layer_count}))
    for epoch in (1, 2, 3):
        learner.train_epoch(epoch)
    learner.embeddings.data[graph.word_count :] = 0
    scorer = InductiveGCNScorer(learner.export_model(), "cpu")
    documents = pa.RecordBatch.from_pylist(generate_labeled_tickets(300))

    with torch.no_grad():
        actual = scorer.compute_logits(scorer.extract_features(documents))

    np.testing.assert_allclose(actual, learner.compute_logits(torch.arange(300)), atol=1e-5)
