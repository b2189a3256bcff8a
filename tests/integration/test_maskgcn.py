"""MaskGCN through the command: parsers, dictionaries, vectors and edge-case text."""

import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_textgraph.artifacts.saved_model import load_model
from dist_textgraph.config.model import TableSettings
from dist_textgraph.graph.build.sentence_tasks import read_user_dictionary
from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.maskgcn.embedding_table import create_embedding_table
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text.parsers.ltp import LtpParser
from dist_textgraph.text.segmenter import load_segmenter
from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    create_rows,
    generate_headlines,
    read_predictions,
    write_parquet,
)
from tests.support.parsers import save_tiny_ltp, save_tiny_spacy

EDGE_CASE_TEXTS = [
    "",
    "  ",
    "足球" * 5000,
    "ＡＢＣ１２３股票",
    "足\u200b球",
    "足球😀⚽",
    "iPhone 15发布",
    "\0",
]


@pytest.fixture(scope="module")
def parser_directories(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parsers")
    return {"ltp": save_tiny_ltp(directory / "ltp"), "spacy": save_tiny_spacy(directory / "spacy")}


@pytest.fixture
def train_maskgcn(cli, tmp_path):
    def run_train_command(*arguments, rows=None, run_name="run"):
        data = write_parquet(tmp_path / "data.parquet", rows or generate_headlines(80))
        flags = [f"--set={key}={value}" for key, value in SMALL_MASKGCN_OVERRIDES.items()]
        return cli("train", "--data", data, "--out", tmp_path / run_name, *flags, *arguments)

    return run_train_command


def get_parser_flags(name, directory):
    return "--parser", name, f"--set=syntax.parser_model={directory}"


def read_parsed_rows(run):
    documents = DocumentRange.from_graph(StoredGraph.open(StoragePath.from_url(run / "graph")))
    batches = documents.read_sentences(np.arange(len(documents)))
    return [row for batch in batches for row in batch.to_pylist()]


def read_metrics(run):
    return json.loads((run / "metrics.json").read_text())


@pytest.mark.parametrize("parser", ["ltp", "spacy", "none"])
def test_edge_case_text_gives_same_predictions_after_loading(
    cli, train_maskgcn, tmp_path, parser_directories, parser
):
    flags = (
        get_parser_flags(parser, parser_directories[parser]) if parser in parser_directories else ()
    )
    status, _, stderr = train_maskgcn(
        *flags, rows=generate_headlines(80) + create_rows(EDGE_CASE_TEXTS)
    )
    run, output_path = tmp_path / "run", tmp_path / "new.parquet"
    assert (status, "are read of 1 of 88 documents" in stderr) == (0, True), stderr
    layers = ["table", "characters", "spans", "words", *["arcs"] * (parser != "none")]
    assert list(read_metrics(run)["mad"]) == layers
    assert (read_metrics(run)["parser"], read_metrics(run)["truncated"]) == (parser, 1)
    assert read_metrics(run)["test"]["accuracy"] > 0.8
    words = [row["words"] for row in read_parsed_rows(run)[80:]]
    assert words[:2] + words[3:5] == [[], [], ["abc123", "股票"], ["足球"]]

    assert cli("predict", run, "--data", tmp_path / "data.parquet", "--out", output_path)[0] == 0
    np.testing.assert_allclose(
        pq.read_table(output_path)["prob_a"], read_predictions(run)["prob_a"], atol=1e-5
    )


def test_stored_arcs_match_parser_and_are_reused(
    train_maskgcn, tmp_path, parser_directories, monkeypatch
):
    train_maskgcn(*get_parser_flags("ltp", parser_directories["ltp"]), "--epochs", 1)
    rows = read_parsed_rows(tmp_path / "run")
    heads = LtpParser(str(parser_directories["ltp"])).predict_heads([row["words"] for row in rows])
    assert [row["heads"] for row in rows] == heads

    monkeypatch.setattr(LtpParser, "predict_heads", lambda *_: pytest.fail("parsed again"))
    moved = shutil.copytree(parser_directories["ltp"], tmp_path / "moved")
    assert train_maskgcn(*get_parser_flags("ltp", moved), "--epochs", 2, "--overwrite")[0] == 0


def test_predict_checks_the_parser(cli, train_maskgcn, tmp_path, parser_directories):
    first = shutil.copytree(parser_directories["ltp"], tmp_path / "first")
    train_maskgcn(*get_parser_flags("ltp", first), "--epochs", 1)
    data, output_path = tmp_path / "data.parquet", tmp_path / "out.csv"
    predict_command = ("predict", tmp_path / "run", "--data", data, "--out", output_path)
    shutil.rmtree(first)
    other = save_tiny_ltp(tmp_path / "other", seed=1)
    for flags, message in [
        (("--parser", "spacy"), "trained with --parser ltp"),
        ((), "syntax.parser_model=PATH"),
        (get_parser_flags("ltp", other), "the model needs the ltp parser"),
    ]:
        status, _, stderr = cli(*predict_command, *flags)
        assert (status, message in stderr, output_path.exists()) == (2, True, False), stderr
    assert cli(*predict_command, *get_parser_flags("ltp", parser_directories["ltp"]))[0] == 0


def test_missing_parser_error_names_extra_and_alternatives(cli, tmp_path, tickets, monkeypatch):
    monkeypatch.setitem(sys.modules, "dist_textgraph.text.parsers.ltp", None)
    status, _, stderr = cli(
        "train", "--model=maskgcn", "--data", tickets, "--out", tmp_path / "run"
    )
    assert status == 2
    assert 'pip install "dist-textgraph[ltp]"' in stderr
    assert "--parser spacy or --parser none" in stderr
    assert not (tmp_path / "run").exists()


def test_user_dictionary_is_stored_in_model(cli, train_maskgcn, tmp_path):
    dictionary, run, output_path = (
        tmp_path / "words.txt",
        tmp_path / "run",
        tmp_path / "out.parquet",
    )
    dictionary.write_text("\ufeff冠军教练 900 n\r\n\r\n银行股票\r\n", newline="")
    rows = generate_headlines(40) + create_rows(["冠军教练", "银行股票"] * 2)
    train_maskgcn(f"--set=syntax.dictionary_path={dictionary}", "--epochs", 1, rows=rows)
    assert [row["words"] for row in read_parsed_rows(run)[-2:]] == [["冠军教练"], ["银行股票"]]
    dictionary.unlink()
    cli("predict", run, "--data", tmp_path / "data.parquet", "--out", output_path)
    np.testing.assert_allclose(
        pq.read_table(output_path)["prob_a"], read_predictions(run)["prob_a"], atol=1e-5
    )
    train_maskgcn("--epochs", 1, rows=rows, run_name="plain")
    assert read_parsed_rows(tmp_path / "plain")[-1]["words"] == ["银行", "股票"]


def test_user_dictionary_forbids_words_and_skips_those_with_spaces(tmp_path, caplog):
    (file := tmp_path / "words.txt").write_text("小明 0\niPhone 6 100 nz\nC++,3\n5G\n云计算 n\n")
    assert read_user_dictionary(str(file)) == {"小明": 0, "c++": 3, "5g": None, "云计算": None}
    assert "'iphone 6'" in caplog.text
    assert load_segmenter(read_user_dictionary(str(file)))("小明，你好")[:2] == ["小", "明"]


def test_text_or_parquet_vectors_initialize_table(train_maskgcn, tmp_path):
    vectors = {"足": [1.0, 0, 2], "球": [3.0, 4, 0], "股票": [5.0, 6, 7], "龙": [0.5, 1, 1]}
    text = tmp_path / "vectors.txt"
    text.write_text(
        "4 3\n" + "".join(f"{t} {' '.join(map(str, v))} \n" for t, v in vectors.items())
    )
    table = write_parquet(
        tmp_path / "v.parquet", [{"token": t, "vector": v} for t, v in vectors.items()]
    )
    for file in (text, table):
        frozen_table_flags = ("--set=table.learning_rate=1e-12", "--epochs", 1, "--overwrite")
        assert train_maskgcn(f"--set=table.vectors_path={file}", *frozen_table_flags)[0] == 0
        state = load_model(StoragePath.from_url(tmp_path / "run" / "model"))
        tokens = state.tables["tokens"]["token"].to_pylist()
        for token, vector in (vectors | {"足球": [2, 2, 1]}).items():
            row = state.arrays["table.weight"][tokens.index(token)]
            np.testing.assert_allclose(row, vector, atol=1e-6)

    for content in ("足 1 2 3\r球 1 2\r", "1 2\n足 1 2 3\n"):
        text.write_text(content)
        status, _, stderr = train_maskgcn(f"--set=table.vectors_path={text}", run_name="bad")
        assert (status, "line 2 " in stderr) == (2, True)


def test_uniform_initialization_matches_paper():
    counts = pa.record_batch({"token": ["足", "足球"], "count": [2, 2], "documents": [2, 2]})
    _, table = create_embedding_table(counts, TableSettings(missing="uniform", width=2000), seed=0)
    assert table[1:].min() >= 0
    assert table[1].dot(table[2]) / table[1:].norm(dim=1).prod() == pytest.approx(0.75, abs=0.03)


@pytest.mark.slow
def test_pretrained_spacy_model_gives_arcs(train_maskgcn, tmp_path):
    rows = generate_headlines(80) + create_rows(["我喜欢足球", *EDGE_CASE_TEXTS])
    assert train_maskgcn("--parser", "spacy", rows=rows)[0] == 0
    assert read_parsed_rows(tmp_path / "run")[80]["heads"] == [1, 1, 1]
    assert read_metrics(tmp_path / "run")["test"]["accuracy"] > 0.8
