"""The GCN's GPU path: mixed precision, batched epochs in a CUDA graph, and the sampled engine."""

import io

import pytest
import torch

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.kernels import selection
from dist_textgraph.kernels.reference.backend import ReferenceBackend
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.sampled_learner import SampledLearner
from dist_textgraph.monitoring.events import ignore_event
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import TEXTGCN_OVERRIDES, build_test_graph, train_test_model
from tests.support.kernel_checks import assert_relative_error
from tests.support.sampler import ArraySampler

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.fixture(params=["textgcn", "poi"])
def graph(request, tmp_path, tickets):
    return build_test_graph(tickets, tmp_path / "graph", {"model.name": request.param})


@pytest.fixture(params=["triton", "reference"])
def tolerance(request, monkeypatch):
    """Force a back end, which timings on a tiny graph would not, and return its tolerance."""
    backend = selection.get_backend("cuda") if request.param == "triton" else ReferenceBackend()
    assert backend.name == request.param
    monkeypatch.setattr(backend, "fallback", None)
    monkeypatch.setitem(selection.BACKENDS, "cuda", backend)
    return {"triton": 3e-2, "reference": 3e-3}[request.param]


def create_context(graph, device, overrides):
    settings = resolve_settings(TEXTGCN_OVERRIDES | overrides)
    return create_training_context(
        settings, graph, WorkerContext(0, 1, device, 2, ignore_event), None
    )


def create_sampled_learner(context):
    sampler = ArraySampler(SamplerGraphLayout(context.partition.graph, 1))
    return SampledLearner(context, sampler, io.BytesIO())


def train_learner(create_learner, context):
    """Return the losses of all epochs and the final logits."""
    state = run_training_loop(learner := create_learner(context), context)
    losses = torch.tensor([(epoch.train_loss, epoch.val_loss) for epoch in state.history])
    return losses, learner.compute_logits(torch.arange(300, device=context.device)).cpu()


def assert_cuda_matches_cpu(create_learner, graph, overrides, tolerance):
    actual, expected = (
        train_learner(create_learner, create_context(graph, device, overrides))
        for device in ("cuda", "cpu")
    )
    for pair in zip(actual, expected, strict=True):
        assert_relative_error(*pair, tolerance)


@pytest.mark.parametrize("layer_count", [1, 2, 3])
def test_exact_engine_on_cuda_matches_cpu(graph, tolerance, layer_count):
    overrides = {"model.layers": layer_count, "train.epochs": 12, "train.learning_rate": 0.003}
    assert_cuda_matches_cpu(ExactLearner, graph, overrides, tolerance)


def test_sampled_engine_on_cuda_matches_cpu(graph, tolerance):
    overrides = {"train.batch_size": 64, "train.fanout": 8, "train.epochs": 3}
    assert_cuda_matches_cpu(create_sampled_learner, graph, overrides, tolerance)


@pytest.mark.usefixtures("tolerance")
def test_cuda_graph_snapshots_best_epoch(graph):
    context = create_context(graph, "cuda", {"train.solved_loss": 0})
    losses, logits = train_learner(ExactLearner, context)
    val, val_losses = context.labels.val, losses[:, 1]
    loss = torch.nn.functional.cross_entropy(logits[val.rows.cpu()], val.targets.cpu())
    assert len(losses) == val_losses.argmin() + 1 + context.train.patience
    assert loss.item() == pytest.approx(val_losses.min().item(), rel=1e-3)


@pytest.mark.usefixtures("tolerance")
def test_epoch_does_not_synchronize_with_host(graph):
    learner = ExactLearner(create_context(graph, "cuda", {}))
    first_inputs, second_inputs = learner.create_epoch_inputs(range(1, 3))
    learner.enqueue_epoch(first_inputs)  # uploads the matrices
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.record_best_epoch_if(learner.enqueue_epoch(second_inputs) > 0)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_run_records_kernel_choice(tmp_path, tickets):
    metrics = train_test_model(tickets, tmp_path / "run", {"execution.device": "cuda"})
    milliseconds = metrics["sparse_product"]["milliseconds"]
    assert metrics["kernel_backend"] == "triton"
    assert set(milliseconds) == {"triton", "reference"}
    assert metrics["sparse_product"]["backend"] == min(milliseconds, key=milliseconds.get)
