from dataclasses import replace

import pytest
import torch

from dist_textgraph.errors import JobError
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.training import loop
from dist_textgraph.training.early_stopping import TrainState
from dist_textgraph.training.epoch_runner import BatchedEpochRunner
from tests.support.corpora import (
    append_row_numbers,
    build_test_graph,
    create_rows,
    create_test_context,
    write_parquet,
)


@pytest.fixture
def graph(tmp_path, tickets):
    return build_test_graph(tickets, tmp_path / "graph")


def run_training(graph, overrides):
    """Return the final state, without durations, and the final parameters."""
    context = create_test_context(graph, {"model.hidden": 16} | overrides)
    state = loop.run_training_loop(learner := ExactLearner(context), context)
    history = [replace(epoch, seconds=0) for epoch in state.history]
    return replace(state, history=history), learner.parameters


def assert_runners_agree(monkeypatch, graph, overrides):
    expected_state, expected_parameters = run_training(graph, overrides)
    monkeypatch.setattr(loop, "create_epoch_runner", BatchedEpochRunner)
    state, parameters = run_training(graph, overrides)
    assert state == expected_state
    torch.testing.assert_close(parameters, expected_parameters, rtol=0, atol=0)
    return state


@pytest.mark.parametrize(
    "overrides",
    [
        {"train.learning_rate": 0.2},
        {"train.judge_by": "accuracy", "train.patience": 3},
        {"train.epochs": 13, "model.layers": 1},
        {"train.patience": 25, "model.layers": 3},
    ],
)
def test_batched_runner_equals_sequential_runner(monkeypatch, graph, overrides):
    assert_runners_agree(monkeypatch, graph, overrides)


def test_batched_runner_discards_epochs_after_solved_one(monkeypatch, tmp_path):
    rows = create_rows(append_row_numbers(["apple banana cherry", "violin trumpet cello"] * 50))
    graph = build_test_graph(write_parquet(tmp_path / "rows.parquet", rows), tmp_path / "graph")
    state = assert_runners_agree(monkeypatch, graph, {"train.learning_rate": 0.2})
    assert state.is_solved
    assert state.epoch_count < 10


def test_batched_runner_keeps_best_epoch_of_resumed_state(graph):
    context = create_test_context(graph)
    learner = ExactLearner(context)
    expected = learner.best_parameters[0].clone()
    state = TrainState(best_epoch=1, best_rank=[0, 1e-9])
    BatchedEpochRunner(learner, context, state).run_epochs(range(2, 5))
    assert torch.equal(learner.best_parameters[0], expected)


def test_batched_runner_reports_divergence(monkeypatch, graph):
    monkeypatch.setattr(loop, "create_epoch_runner", BatchedEpochRunner)
    with pytest.raises(JobError, match="not finite at epoch 1"):
        run_training(graph, {"train.learning_rate": 1e30})
