import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.distributed.executor import LocalExecutor
from dist_textgraph.errors import InputError
from dist_textgraph.graph.build import document_tasks, word_tasks
from dist_textgraph.graph.build.builder import GraphBuilder
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.pipeline import executors
from tests.support.corpora import (
    ALL_WORDS_OVERRIDES,
    build_test_graph,
    create_rows,
    generate_labeled_tickets,
    snapshot_directory,
    write_parquet,
)
from tests.support.oracles import build_raw_adjacency, count_windows, normalize_adjacency

CORPUS_STRATEGY = st.lists(
    st.lists(st.sampled_from("aabbcdefghij"), max_size=30), min_size=2, max_size=12
)


def read_words(graph):
    return graph.read_word_vocabulary()["token"].to_pylist()


@given(CORPUS_STRATEGY.filter(any), st.integers(2, 25), st.integers(1, 6), st.integers(1, 3))
def test_graph_matches_sliding_window_oracle(texts, window, shard_count, bucket_count):
    rows = create_rows(map(" ".join, texts))
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.multiple(word_tasks, PAIRS_PER_TASK=40, TOKENS_PER_BATCH=25),
        patch.object(
            executors,
            "LocalExecutor",
            lambda *args: LocalExecutor(*args, worker_count=bucket_count),
        ),
    ):
        for shard_index, shard_rows in enumerate(np.array_split(rows, min(shard_count, len(rows)))):
            write_parquet(Path(directory, "data", f"{shard_index}.parquet"), list(shard_rows))
        graph = build_test_graph(
            f"{directory}/data",
            f"{directory}/graph",
            ALL_WORDS_OVERRIDES | {"graph.window": window},
        )
        actual = GraphPartition(graph).build_adjacency().toarray()
        all_words = [word for words in texts for word in words]
        assert read_words(graph) == sorted(
            set(all_words), key=lambda word: (-all_words.count(word), word)
        )
        expected = normalize_adjacency(build_raw_adjacency(texts, read_words(graph), window))
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    np.testing.assert_array_equal(actual, actual.T)
    assert np.count_nonzero(actual) == graph.edge_count


def test_graph_is_independent_of_shard_size(tmp_path, tickets):
    unsharded = build_test_graph(tickets, tmp_path / "whole")
    with patch("dist_textgraph.corpus.shards.SHARD_BYTES", 5000):
        sharded = build_test_graph(tickets, tmp_path / "cut")
    assert len(unsharded.manifest.documents) == 1 < len(sharded.manifest.documents)
    assert (
        GraphPartition(unsharded).build_adjacency() != GraphPartition(sharded).build_adjacency()
    ).nnz == 0


def test_pruning_keeps_highest_evidence_edges_and_precedes_normalization(tmp_path, tickets, caplog):
    graph = build_test_graph(
        tickets, tmp_path / "graph", ALL_WORDS_OVERRIDES | {"graph.max_word_edges": 200}
    )
    words, actual = read_words(graph), GraphPartition(graph).build_adjacency().toarray()
    texts = [row["text"].split() for row in generate_labeled_tickets(300)]
    expected, word_count = build_raw_adjacency(texts, words, 20), len(words)
    pair_counts = count_windows(texts, 20)[2]
    evidence = expected[:word_count, :word_count] * [
        [pair_counts[a, b] for b in words] for a in words
    ]
    kept_mask = (actual[:word_count, :word_count] > 0) & ~np.eye(word_count, dtype=bool)

    assert 190 <= kept_mask.sum() <= 200
    assert evidence[kept_mask].min() > evidence[~kept_mask].max()
    assert graph.manifest.pruned_edges == np.count_nonzero(evidence) - kept_mask.sum()
    assert "Pruning the weakest" in caplog.text
    expected[:word_count, :word_count] *= kept_mask
    np.testing.assert_allclose(actual, normalize_adjacency(expected), atol=1e-6)


def test_word_edges_can_be_disabled(tmp_path):
    texts = ["x y z", "x y", "z w"]
    data_path = write_parquet(tmp_path / "data.parquet", create_rows(texts))
    graph = build_test_graph(
        data_path, tmp_path / "graph", ALL_WORDS_OVERRIDES | {"graph.word_edges": False}
    )
    expected = build_raw_adjacency([text.split() for text in texts], read_words(graph), window=None)
    np.testing.assert_allclose(
        GraphPartition(graph).build_adjacency().toarray(), normalize_adjacency(expected), atol=1e-6
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, "nine five"),
        ({"text.stop_words": "none"}, "nine five the"),
        ({"text.min_count": 2}, "nine five two"),
        ({"text.min_count": 1, "text.max_share": 0.5}, "five two one"),
        ({"text.max_words": 1}, "nine"),
        ({"text.max_share": 0.5}, "five"),
    ],
)
def test_vocabulary_respects_frequency_thresholds(tmp_path, overrides, expected):
    data_path = write_parquet(
        tmp_path / "data.parquet", create_rows(["nine " * 8, "the five " * 5, "two two one nine"])
    )
    assert (
        read_words(build_test_graph(data_path, tmp_path / "graph", overrides)) == expected.split()
    )


def test_default_min_count_decreases_for_tiny_corpus(tmp_path):
    data_path = write_parquet(
        tmp_path / "data.parquet", create_rows(["two two three", "three three one"])
    )
    assert read_words(build_test_graph(data_path, tmp_path / "graph")) == ["three"]


def test_graph_is_reused_only_for_identical_rows_and_settings(tmp_path, tickets):
    output_directory = tmp_path / "graph"
    first, initial_snapshot = (
        build_test_graph(tickets, output_directory).manifest,
        snapshot_directory(output_directory),
    )
    copy_path = write_parquet(tmp_path / "copy.parquet", generate_labeled_tickets(300))
    with patch.object(document_tasks, "tokenize_shard", side_effect=AssertionError):
        assert build_test_graph(copy_path, output_directory).manifest == first
    assert snapshot_directory(output_directory) == initial_snapshot

    rows = generate_labeled_tickets(300)
    rows[7]["text"] += " refund"
    edited = build_test_graph(write_parquet(tickets, rows), output_directory).manifest
    narrower = build_test_graph(tickets, output_directory, {"graph.window": 3}).manifest
    assert len({first.fingerprint, edited.fingerprint, narrower.fingerprint}) == 3
    assert len(list(output_directory.iterdir())) == 2  # the manifest and one data directory


def test_interrupted_build_preserves_previous_graph_and_finished_stages(tmp_path, tickets):
    output_directory = tmp_path / "graph"
    previous_graph = build_test_graph(tickets, output_directory, {"graph.window": 3})
    with (
        patch.object(word_tasks, "build_pmi_edges", side_effect=MemoryError),
        pytest.raises(MemoryError),
    ):
        build_test_graph(tickets, output_directory)
    assert not previous_graph.list_missing_files()
    with patch.multiple(document_tasks, tokenize_shard=None, compute_shard_weights=None):
        resumed = build_test_graph(tickets, output_directory)
    fresh = build_test_graph(tickets, tmp_path / "fresh")
    assert (
        GraphPartition(resumed).build_adjacency() != GraphPartition(fresh).build_adjacency()
    ).nnz == 0


def test_graph_with_missing_file_is_rebuilt(tmp_path, tickets):
    graph = build_test_graph(tickets, tmp_path / "graph")
    graph.paths.get_vocabulary_path("terms").remove()
    assert not build_test_graph(tickets, tmp_path / "graph").list_missing_files()


def test_empty_vocabulary_raises_input_error(tmp_path):
    data_path = write_parquet(tmp_path / "data.parquet", create_rows(["the", ""]))
    with pytest.raises(InputError, match="no word is left"):
        build_test_graph(data_path, tmp_path / "graph")
    assert not (tmp_path / "graph").exists()


def test_stage_results_keep_their_stored_file_names(tmp_path, tickets):
    with (
        patch.object(GraphBuilder, "_commit_graph", side_effect=MemoryError),
        pytest.raises(MemoryError),
    ):
        build_test_graph(tickets, tmp_path / "graph")
    file_names = {path.name for path in tmp_path.glob("graph/data-*/work/*.json")}
    assert file_names == {"vocabulary.json", "documents.json", "wordedges.json"}
