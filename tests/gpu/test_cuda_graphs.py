import pytest
import torch

from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from dist_textgraph.runtime.transfer import copy_to_device

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


def test_each_call_takes_effect_once_and_each_shape_is_captured_once():
    total = torch.zeros((), device="cuda")

    def add_to_total(values):
        return values * total.add_(values.sum())

    function, expected_total = CapturedFunction(add_to_total, "cuda"), 0
    for value, length in enumerate([2, 3, 2, 3, 2], start=1):
        expected_total += value * length
        result = function(torch.full((length,), float(value), device="cuda"))
        assert result.tolist() == [value * expected_total] * length
    assert len(function.captures) == 2


def test_replay_draws_the_random_numbers_of_eager_calls():
    function, inputs = CapturedFunction(torch.rand_like, "cuda"), torch.zeros(100, device="cuda")
    for seed in (1, 2):
        results = []
        for draw in (torch.rand_like, function):
            torch.cuda.manual_seed(seed)
            results.append([draw(inputs).tolist() for _ in range(3)])
        assert results[0] == results[1]


def test_failed_capture_leaves_dropout_and_the_allocators_usable(monkeypatch, caplog):
    monkeypatch.setattr(CapturedFunction, "has_failed", False)  # restored for the other tests
    inputs = torch.ones(100, device="cuda")

    def synchronize_and_drop(values):
        return torch.nn.functional.dropout(values * values.sum().item())

    results = []
    for function in (synchronize_and_drop, CapturedFunction(synchronize_and_drop, "cuda")):
        torch.cuda.manual_seed(0)
        results.append([function(inputs).tolist() for _ in range(3)])
    assert results[0] == results[1]
    assert caplog.text.count("without CUDA graphs") == 1
    torch.cuda.empty_cache()
    assert copy_to_device([1, 2], "cuda").tolist() == [1, 2]
