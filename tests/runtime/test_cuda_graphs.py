"""The cases in which calls are eager, with CUDA mocked. tests/gpu has the real captures."""

import gc
from unittest.mock import MagicMock

import pytest
import torch

from dist_textgraph.runtime import cuda_graphs
from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from tests.support.corpora import TEXTGCN_OVERRIDES, train_test_model


@pytest.fixture
def mock_torch(monkeypatch):
    mock = MagicMock(device=torch.device)
    monkeypatch.setattr(cuda_graphs, "torch", mock)
    monkeypatch.setattr(cuda_graphs, "_invalid_graphs", [])
    monkeypatch.setattr(CapturedFunction, "is_enabled", True)
    monkeypatch.setattr(CapturedFunction, "has_failed", False)
    return mock


@pytest.mark.parametrize("allocator_error", [None, RuntimeError("not currently recording")])
@pytest.mark.parametrize("failing_method", ["capture_begin", "capture_end"])
def test_invalid_capture_is_undone_and_later_calls_are_eager(
    mock_torch, caplog, failing_method, allocator_error
):
    graph = mock_torch.cuda.CUDAGraph.return_value
    function, other_function = (CapturedFunction(torch.neg, "cuda") for _ in range(2))
    for instance in (function, other_function):
        instance(torch.ones(1))
    getattr(graph, failing_method).side_effect = RuntimeError("invalid capture\nmore details")
    mock_torch._C._cuda_endAllocateToPool.side_effect = allocator_error

    for length in (2, 2, 1, 3):
        for instance in (function, other_function):
            assert instance(torch.full((length,), 5.0)).tolist() == [-5] * length
    (message,) = caplog.messages
    assert message.endswith(
        "execution.cuda_graphs=false, because a capture failed: invalid capture"
    )
    assert not function.captures
    graph.replay.assert_not_called()
    assert cuda_graphs._invalid_graphs == [graph]
    assert mock_torch._C._cuda_releasePool.call_count == (allocator_error is None)
    generator = mock_torch.cuda.default_generators[0]
    generator.graphsafe_set_state.assert_called_once_with(generator.clone_state())
    assert gc.isenabled()


@pytest.mark.parametrize("end_error", [None, RuntimeError("a previous error")])
def test_error_during_capture_ends_it_and_is_the_reported_cause(mock_torch, caplog, end_error):
    graph = mock_torch.cuda.CUDAGraph.return_value
    graph.capture_end.side_effect = end_error
    function = CapturedFunction(MagicMock(side_effect=[1, RuntimeError("the cause"), 2]), "cuda")
    assert [function(), function()] == [1, 2]
    graph.capture_end.assert_called_once()
    assert caplog.messages[0].endswith("the cause")
    assert cuda_graphs._invalid_graphs == ([graph] if end_error else [])


def test_error_in_the_eager_call_is_raised(mock_torch):
    with pytest.raises(ZeroDivisionError):
        CapturedFunction(lambda: 1 / 0, "cuda")()
    assert not CapturedFunction.has_failed


def test_shapes_beyond_the_graph_limit_are_eager(mock_torch, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MAX_GRAPH_COUNT", 2)
    function = CapturedFunction(torch.neg, "cuda")
    for length in (1, 2, 3, 3, 1):
        assert function(torch.ones(length)).tolist() == [-1] * length
    assert len(function.captures) == 2
    mock_torch.cuda.CUDAGraph.return_value.replay.assert_called_once()


def test_setting_disables_capture(mock_torch, tickets, tmp_path):
    overrides = TEXTGCN_OVERRIDES | {"train.epochs": 1, "execution.device": "cpu"}
    train_test_model(tickets, tmp_path / "run", overrides | {"execution.cuda_graphs": False})
    assert CapturedFunction(torch.neg, "cuda")(torch.ones(1)).tolist() == [-1]
    mock_torch.cuda.CUDAGraph.assert_not_called()
