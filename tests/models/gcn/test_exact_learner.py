import pytest
import torch
from torch.nn.functional import cross_entropy

from dist_textgraph.kernels.random import make_key
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.ops.projection import project_activations
from tests.support.corpora import build_dense_adjacency, build_test_graph, create_test_context


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("layer_count", [1, 2, 3])
@pytest.mark.parametrize("overrides", [{}, {"graph.max_word_edges": 100}, {"model.name": "poi"}])
def test_exact_learner_matches_dense_torch_gcn(tmp_path, tickets, layer_count, overrides):
    graph = build_test_graph(tickets, tmp_path / "graph", overrides)
    context = create_test_context(graph, {"model.layers": layer_count, "model.hidden": 20})
    learner, train = ExactLearner(context), context.labels.train
    adjacency = torch.from_numpy(build_dense_adjacency(context.partition))
    weights = [weight.detach().clone().requires_grad_() for weight in learner.parameters]
    optimizer = torch.optim.Adam(weights, lr=0.02)

    def compute_expected_logits(epoch):
        hidden, nodes = adjacency @ weights[0], torch.arange(len(adjacency))
        for layer, weight in enumerate(weights[1:]):
            key, dropout_rate = make_key(0, "dropout", epoch, layer), 0.5 if epoch else 0
            ones = torch.ones_like(hidden)
            mask = project_activations(ones, torch.eye(20), nodes, dropout_rate, key)
            hidden = adjacency @ (hidden.relu() * mask @ weight)
        return hidden[graph.word_count :]

    for epoch in (1, 2, 3):
        optimizer.zero_grad()
        loss = cross_entropy(compute_expected_logits(epoch)[train.rows], train.targets)
        loss.backward()
        _, gradients = learner.compute_gradients(epoch)
        torch.testing.assert_close(gradients, [weight.grad for weight in weights])
        optimizer.step()
        assert learner.train_epoch(epoch) == pytest.approx(loss.item(), rel=1e-5)
        logits = learner.compute_logits(torch.arange(300))
        torch.testing.assert_close(logits, compute_expected_logits(0), atol=1e-4, rtol=0)
