import torch

from dist_textgraph.config.model import EncoderSettings
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.models.encoder import refresh
from dist_textgraph.models.encoder.version import EncoderVersion, fetch_encoder_files
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.training.controller import TrainingController
from tests.support.corpora import build_test_graph


def test_refresh_embeds_only_missing_and_corrupt_shards(tickets, deberta, tmp_path, monkeypatch):
    monkeypatch.setattr(refresh, "SHARD_ROW_COUNT", 128)
    graph = build_test_graph(tickets, tmp_path / "graph", {"model.name": "degraph"})
    version = EncoderVersion(StoragePath.from_url(tmp_path / "checkpoints"), 0)
    version.save_files(fetch_encoder_files(EncoderSettings(name=str(deberta))))
    documents = DocumentRange.from_graph(graph)
    expected = version.load_encoder("cpu").embed_texts(documents.read_texts())

    shards = refresh.split_into_shards(documents)
    expected[128:256] = 7
    version.write_vectors(shards[1], expected[128:256])
    (version.directory / "bank-256-300.safetensors").write_bytes(b"truncated")
    refresh.BankRefresher(graph, TrainingController(Communicator()), None).build_bank(version)
    actual = torch.cat([version.read_vectors(shard) for shard in shards])
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
