from collections import Counter
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.metrics.pairwise import cosine_similarity

from dist_textgraph.models.gcn.adjacency import InMemoryAdjacency, StreamedAdjacency
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.scorer import InductiveGCNScorer
from tests.support.corpora import (
    build_test_graph,
    create_test_context,
    generate_labeled_tickets,
    write_parquet,
)
from tests.support.oracles import build_raw_adjacency, normalize_adjacency

ROWS = generate_labeled_tickets(120)
ROWS[1]["name"] = "refund refund unique"
NAME_WORD_COUNTS = Counter(word for row in ROWS for word in row["name"].split())
NAME_WORDS = [word for word, count in NAME_WORD_COUNTS.items() if count >= 2 and len(word) >= 3]


@pytest.fixture
def graph(tmp_path):
    with patch("dist_textgraph.corpus.shards.SHARD_BYTES", 5000):
        return build_test_graph(
            write_parquet(tmp_path / "data.parquet", ROWS), tmp_path / "g", {"model.name": "poi"}
        )


def encode_names(rows):
    return [[word in row["name"].split() for word in NAME_WORDS] for row in rows]


def build_expected_adjacency(graph):
    words = graph.read_word_vocabulary()["token"].to_pylist()
    raw_adjacency = build_raw_adjacency([row["text"].split() for row in ROWS], words, window=None)
    raw_adjacency[len(words) :, len(words) :] = cosine_similarity(encode_names(ROWS)) * (
        1 - np.eye(120)
    )
    return raw_adjacency


@pytest.mark.parametrize("adjacency_class", [InMemoryAdjacency, StreamedAdjacency])
def test_factored_name_block_matches_dense_cosine_adjacency(graph, adjacency_class):
    context, expected = (
        create_test_context(graph),
        normalize_adjacency(build_expected_adjacency(graph)),
    )
    adjacency, identity = (
        adjacency_class(context.partition, context.communicator),
        torch.eye(len(expected)),
    )
    assert sorted(graph.read_name_vocabulary()["token"].to_pylist()) == sorted(NAME_WORDS)
    np.testing.assert_allclose(adjacency @ identity, expected, atol=1e-6)
    np.testing.assert_allclose(
        adjacency.multiply_document_rows(identity), expected[graph.word_count :], atol=1e-6
    )


def test_new_place_aggregates_places_with_similar_names(graph):
    learner = ExactLearner(create_test_context(graph))
    learner.train_epoch(1)
    scorer = InductiveGCNScorer(learner.export_model(), "cpu")
    new_rows = [{"name": "refund invoice never-seen", "text": "parcel parcel"}]

    raw_adjacency = build_expected_adjacency(graph)
    word_id = graph.read_word_vocabulary()["token"].to_pylist().index("parcel")
    edges = np.r_[
        np.zeros(graph.word_count), cosine_similarity(encode_names(new_rows), encode_names(ROWS))[0]
    ]
    edges[word_id] = 2 * np.log(120 / sum("parcel" in row["text"].split() for row in ROWS))
    degree = 1 + edges.sum()
    edges /= np.sqrt(degree * (1 + raw_adjacency.sum(axis=1)))
    w0, w1 = (weight.detach().numpy() for weight in learner.parameters)
    graph_hidden, new_hidden = (
        (normalize_adjacency(raw_adjacency) @ w0).clip(0),
        (edges @ w0).clip(0),
    )
    logits = scorer.compute_logits(
        scorer.extract_features(pa.RecordBatch.from_pylist(new_rows))
    ).detach()
    np.testing.assert_allclose(
        logits[0], (edges @ graph_hidden + new_hidden / degree) @ w1, atol=1e-6
    )


def test_min_name_length_exempts_chinese_words(tmp_path):
    names = ["北京的饭店", "上海的饭店", "北京的银行", "My Bar", "my bar"]
    rows = [{"name": name, "text": "很好", "label": name[0]} for name in names]
    graph = build_test_graph(
        write_parquet(tmp_path / "data.parquet", rows), tmp_path / "g", {"model.name": "poi"}
    )
    assert set(graph.read_name_vocabulary()["token"].to_pylist()) == {"bar", "北京", "的", "饭店"}
