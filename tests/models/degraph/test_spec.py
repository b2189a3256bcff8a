import pytest

from dist_textgraph.errors import InputError
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.train import train_model
from tests.support.corpora import build_test_graph, generate_labeled_tickets
from tests.support.encoders import get_degraph_overrides


def test_stored_graph_must_be_built_with_the_text(tickets, deberta, tmp_path):
    graph_path, run = tmp_path / "graph", str(tmp_path / "run")
    overrides = get_degraph_overrides(deberta) | {"graph.path": str(graph_path), "train.epochs": 1}
    assert not build_test_graph(tickets, graph_path).manifest.has_text
    with pytest.raises(InputError, match="build it with --model degraph"):
        train_model(overrides, run)
    graph = build_test_graph(tickets, graph_path, {"model.name": "degraph"})
    texts = GraphPartition(graph).documents.read_texts().to_pylist()
    assert texts == [row["text"] for row in generate_labeled_tickets(300)]
    assert train_model(overrides, run)["model"] == "degraph"


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"model.name": "degraph", "model.layers": 3}, "needs model.layers=2"),
        ({"model.name": "degraph", "graph.name_edges": True}, "needs graph.name_edges=False"),
        ({"model.name": "poi", "encoder.name": "bert"}, "is for --model auto or degraph"),
        ({"model.name": "degraph", "encoder.name": None}, "degraph needs --encoder"),
        ({"refresh.mode": "overlapped", "refresh.actors": 0}, "^refresh.mode=overlapped needs"),
    ],
)
def test_incompatible_settings_are_rejected(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        resolve_settings(overrides)
