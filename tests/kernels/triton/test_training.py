"""The Triton back end under the operations and the GCN, in Triton's interpreter."""

import pytest
import torch

from dist_textgraph.kernels.selection import BACKENDS
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from tests.support.corpora import (
    build_test_graph,
    create_test_context,
    generate_labeled_tickets,
    write_parquet,
)
from tests.support.kernel_checks import assert_relative_error

triton_backend = pytest.importorskip("dist_textgraph.kernels.triton.backend")


@pytest.mark.skipif(torch.cuda.is_available(), reason="tests/gpu covers the compiled kernels")
def test_triton_backend_trains_gcn_like_cpu_backend(monkeypatch, tmp_path):
    data_path = write_parquet(tmp_path / "tickets.parquet", generate_labeled_tickets(60))
    graph = build_test_graph(data_path, tmp_path / "graph", {"model.name": "poi"})

    def train_two_epochs():
        learner = ExactLearner(create_test_context(graph, {"model.hidden": 16}))
        for epoch in (1, 2):
            learner.train_epoch(epoch)
        return learner.compute_logits(torch.arange(60))

    expected = train_two_epochs()
    backend = triton_backend.TritonBackend(torch.float16)
    backend.fallback = None  # the interpreter would lose the timing comparison
    monkeypatch.setitem(BACKENDS, "cpu", backend)
    assert_relative_error(train_two_epochs(), expected, 1e-2)
