from unittest.mock import Mock

import pytest
import torch

from dist_textgraph.distributed.executor import LocalExecutor
from dist_textgraph.pipeline import planning
from dist_textgraph.pipeline.planning import (
    check_host_memory,
    resolve_engine,
    select_local_device,
    should_fit_baseline,
)
from dist_textgraph.pipeline.predict import load_predictor
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from tests.support.corpora import TEXTGCN_OVERRIDES, build_test_graph, train_test_model

SMALL_MEMORY, LARGE_MEMORY = 1000, 2**40


@pytest.mark.parametrize("host_bytes", [SMALL_MEMORY, LARGE_MEMORY])
@pytest.mark.parametrize("gpu_bytes", [SMALL_MEMORY, LARGE_MEMORY])
def test_planning_checks_gpu_and_host_memory(tickets, tmp_path, caplog, host_bytes, gpu_bytes):
    graph = build_test_graph(tickets, tmp_path / "graph")
    executor = LocalExecutor("cuda", 1, host_bytes, gpu_bytes)
    settings = resolve_engine(resolve_settings(TEXTGCN_OVERRIDES), graph, executor)
    assert settings.train.engine == ("exact" if gpu_bytes == LARGE_MEMORY else "sampled")

    check_host_memory(settings, graph, executor)
    assert ("GB of host memory" in caplog.text) == (host_bytes == SMALL_MEMORY)
    fits_both = host_bytes == gpu_bytes == LARGE_MEMORY
    assert should_fit_baseline(settings, graph, executor) == fits_both


@pytest.fixture
def query_gpu_memory(monkeypatch):
    """Simulate a GPU, and return the mock of the call that would create its CUDA context."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", Mock(return_value=(LARGE_MEMORY,) * 2))
    return torch.cuda.mem_get_info


@pytest.mark.parametrize(
    ("overrides", "startup_seconds", "expected_device"),
    [
        ({"model.name": "auto"}, 10, "cpu"),
        ({"model.name": "auto"}, 1e-6, "cuda"),
        ({"model.name": "auto", "execution.device": "cpu"}, 1e-6, "cpu"),
        ({"model.name": "auto", "encoder.name": "any"}, 10, "cuda"),
        ({"model.name": "textgcn", "model.layers": 1}, 1e-6, "cuda"),
        ({"model.name": "linear"}, 1e-6, "cpu"),
        ({"model.name": "maskgcn"}, 10, "cuda"),
    ],
)
def test_gpu_is_selected_only_if_work_exceeds_its_startup_time(
    tickets, tmp_path, monkeypatch, query_gpu_memory, overrides, startup_seconds, expected_device
):
    monkeypatch.setattr(planning, "GPU_STARTUP_SECONDS", startup_seconds)
    graph = build_test_graph(tickets, tmp_path / "graph")
    executor = LocalExecutor("cpu", 1, LARGE_MEMORY)
    executor = select_local_device(resolve_settings(overrides), graph, executor)
    assert executor.device == expected_device
    assert query_gpu_memory.called == (expected_device == "cuda")


def test_small_job_trains_and_predicts_on_cpu_and_says_so(
    tickets, tmp_path, caplog, query_gpu_memory
):
    with caplog.at_level("INFO", "dist_textgraph"):
        train_test_model(tickets, tmp_path / "run", {"model.name": "auto"})
    assert caplog.text.count("Device: cpu") == 1
    assert load_predictor(str(tmp_path / "run"), {}).device == "cpu"
    query_gpu_memory.assert_not_called()
