from dataclasses import replace

import pytest

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.kernels.cpu.backend import CpuBackend
from dist_textgraph.kernels.reference.backend import ReferenceBackend
from dist_textgraph.kernels.selection import BACKENDS, get_backend
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import build_test_graph, create_test_context


@pytest.mark.parametrize(("peer_count", "expected_name"), [(0, "reference"), (1, "cpu")])
def test_worker_uses_fallback_backend_if_another_worker_does(
    monkeypatch, tmp_path, tickets, peer_count, expected_name
):
    """`peer_count` is 1 if the other worker has the preferred back end."""

    class TwoWorkerCommunicator(Communicator):
        def all_reduce(self, tensor):
            return tensor + peer_count

    graph = build_test_graph(tickets, tmp_path / "graph")
    context = create_test_context(graph, {"train.epochs": 1})
    learner, backend = ExactLearner(context), CpuBackend()
    backend.fallback = ReferenceBackend()
    monkeypatch.setitem(BACKENDS, "cpu", backend)

    run_training_loop(learner, replace(context, communicator=TwoWorkerCommunicator(world_size=2)))

    assert get_backend("cpu").name == expected_name
