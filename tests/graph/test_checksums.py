import json
import os
import zlib

import pytest

from dist_textgraph.errors import InputError
from dist_textgraph.graph import checksums
from tests.support.corpora import build_test_graph, snapshot_directory, train_test_model


def zero_middle_bytes(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    file.write_bytes(content)


def truncate_file(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize("corrupt_file", [zero_middle_bytes, truncate_file, os.remove])
@pytest.mark.parametrize("pattern", ["documents-*", "pairs-*", "words.arrow"])
def test_damaged_file_is_named_and_rebuilt(tmp_path, tickets, caplog, corrupt_file, pattern):
    directory = tmp_path / "graph"
    build_test_graph(tickets, directory)
    snapshot, file = snapshot_directory(directory), next(directory.glob(f"data-*/{pattern}"))
    corrupt_file(file)
    with pytest.raises(InputError, match=file.name):
        train_test_model(tickets, tmp_path / "run", {"graph.path": str(directory)})
    build_test_graph(tickets, directory)
    assert f"{file} is missing or damaged" in caplog.text
    assert snapshot_directory(directory) == snapshot


@pytest.mark.parametrize("pattern", ["data-*/documents-*", "graph.json"])
def test_overwrite_rebuilds_damaged_graph(tmp_path, tickets, pattern):
    run, overrides = tmp_path / "run", {"train.epochs": 1}
    train_test_model(tickets, run, overrides)
    snapshot = snapshot_directory(run / "graph")
    zero_middle_bytes(next(run.glob(f"graph/{pattern}")))
    train_test_model(tickets, run, overrides, overwrite=True)
    assert snapshot_directory(run / "graph") == snapshot


def test_truncated_file_is_named_without_checksums(tmp_path, tickets):
    directory = tmp_path / "graph"
    manifest = build_test_graph(tickets, directory).manifest
    (directory / "graph.json").write_text(json.dumps(manifest.model_dump(exclude={"checksums"})))
    truncate_file(next(directory.glob("data-*/words.arrow")))
    with pytest.raises(InputError, match=r"words\.arrow is damaged"):
        train_test_model(tickets, tmp_path / "run", {"graph.path": str(directory)})


def test_local_file_is_hashed_once(tmp_path, tickets):
    graph = build_test_graph(tickets, tmp_path / "graph")
    content = graph.paths.get_vocabulary_path("words").read_bytes()
    assert graph.manifest.checksums["words.arrow"] == zlib.crc32(content)
    miss_count = checksums._compute_local_checksum.cache_info().misses
    graph.read_word_vocabulary()
    assert checksums._compute_local_checksum.cache_info().misses == miss_count
