import pytest

from dist_textgraph.models.encoder import refresh
from tests.support.corpora import build_test_graph


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(refresh, "SHARD_ROW_COUNT", 128)


@pytest.fixture
def graph(tickets, tmp_path):
    return build_test_graph(tickets, tmp_path / "graph", {"model.name": "degraph"})
