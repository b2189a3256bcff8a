import pytest

from dist_textgraph.graph import document_range
from tests.support.corpora import build_test_graph


@pytest.fixture(params=["textgcn", "poi"])
def graph(request, monkeypatch, tmp_path, tickets):
    """A graph whose documents are streamed in several chunks."""
    monkeypatch.setattr(document_range, "CHUNK_COST", 1000)
    return build_test_graph(tickets, tmp_path / "graph", {"model.name": request.param})
