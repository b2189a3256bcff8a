import io

import numpy as np
import pytest
import torch

from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.sampled_learner import SampledLearner
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import create_test_context
from tests.support.sampler import ArraySampler


def create_learner(graph, overrides):
    sampler = ArraySampler(SamplerGraphLayout(graph, 1))
    return SampledLearner(create_test_context(graph, overrides), sampler, io.BytesIO())


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("layer_count", [1, 2, 3])
def test_one_batch_with_full_fanout_equals_exact_engine(graph, layer_count):
    overrides = {"model.layers": layer_count, "train.fanout": 1000}
    exact = ExactLearner(create_test_context(graph, overrides))
    sampled = create_learner(graph, overrides)
    for epoch in (1, 2, 3):
        assert sampled.train_epoch(epoch) == pytest.approx(exact.train_epoch(epoch), rel=1e-5)
    logits = (learner.compute_logits(torch.arange(300)) for learner in (exact, sampled))
    torch.testing.assert_close(*logits, atol=1e-4, rtol=0)
    tensors = (learner.export_model().arrays for learner in (exact, sampled))
    torch.testing.assert_close(*tensors, atol=1e-3, rtol=0)


def test_mean_of_sampled_logits_converges_to_exact_logits(graph):
    learner, batch = create_learner(graph, {"train.fanout": 4}), np.arange(20)
    learner.embeddings.abs_()  # ReLU is then linear, so unbiased sums give unbiased logits
    expected = learner.compute_logits(learner.context.labels.train.rows[:20])
    logits = torch.stack(
        [learner.forward(learner.sample_batch(batch), None)[0] for _ in range(400)]
    )
    errors = {
        count: (logits[:count].mean(0) - expected).norm() / expected.norm() for count in (4, 400)
    }
    assert errors[400] < min(errors[4] / 4, 0.02)


def test_epoch_visits_each_row_once_in_even_batches(graph):
    learner = create_learner(graph, {"train.batch_size": 32})
    first_epoch, second_epoch = learner.get_batches(1), learner.get_batches(2)
    assert sorted(np.concatenate(first_epoch)) == list(range(144))
    assert {len(batch) for batch in first_epoch} == {28, 29}
    assert set(first_epoch[0]) != set(second_epoch[0])


def test_sampled_learner_learns_and_restores_best_epoch(graph):
    learner = create_learner(graph, {"train.batch_size": 32, "train.fanout": 8})
    context, epochs = learner.context, []
    state = run_training_loop(learner, context, epochs.append)
    val, test = context.labels.val, context.labels.test
    loss = torch.nn.functional.cross_entropy(learner.compute_logits(val.rows), val.targets)
    assert state.best_epoch < state.epoch_count
    assert loss == pytest.approx(min(epoch.val_loss for epoch in epochs))
    assert context.compute_scores(test, learner.compute_logits(test.rows))["accuracy"] > 0.8
