"""The default model as a whole: its automatic choices, and the agreement of its saved model."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from dist_textgraph.artifacts.saved_model import load_model
from dist_textgraph.pipeline.predict import evaluate_model, predict_corpus
from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import (
    build_test_graph,
    generate_labeled_tickets,
    generate_unnamed_tickets,
    read_predictions,
    train_test_model,
    write_parquet,
)

AUTO_OVERRIDES = {"model.name": "auto"}


def test_auto_is_default_and_reports_its_choices(cli, tmp_path):
    data = write_parquet(tmp_path / "data.parquet", generate_labeled_tickets(3300))
    status, out, _ = cli("train", "--data", data, "--out", tmp_path / "run", "--epochs", 25)
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    row_titles = [line.split()[0] for line in out.splitlines()[1:5]]
    assert row_titles == ["auto", "graph", "linear", "phrases"]
    assert "keeps stop words.\nNames count as text" in out
    assert (status, "fitted on 176 validation rows" in out) == (0, True)
    assert sum(member["share"] for member in metrics["parts"].values()) == pytest.approx(1)
    assert metrics["calibration_error"] < 0.05
    linear_overrides = {"model.name": "linear", "data.places": True}
    linear_metrics = train_test_model(data, tmp_path / "linear", linear_overrides)
    assert metrics["linear"]["test"] == linear_metrics["test"]

    new_data = write_parquet(tmp_path / "new.parquet", generate_labeled_tickets(900, seed=1))
    assert evaluate_model(str(tmp_path / "run"), {"data.path": str(new_data)})["accuracy"] > 0.85


def test_name_column_does_not_make_rows_places(cli, tmp_path):
    place_columns = {"business_id": "same", "categories": {"a": 1}}
    rows = [row | place_columns for row in generate_labeled_tickets(60)]
    rows = [{key: row[key] for key in row if key != "id"} for row in rows]
    data = write_parquet(tmp_path / "data.parquet", rows)
    run, output_path = tmp_path / "run", tmp_path / "out.csv"
    train_test_model(data, run, AUTO_OVERRIDES)
    assert cli("predict", run, "--data", data, "--out", output_path)[0] == 0
    nested = write_parquet(tmp_path / "new.parquet", [{"text": "refund", "name": {"first": "x"}}])
    status, _, err = cli("predict", run, "--data", nested, "--out", output_path)
    assert (status, "no row has a name" in err) == (0, True)


def test_long_unnamed_documents_get_textgcn_graph(cli, tmp_path):
    rows = [row | {"text": f"{row['text']} " * 3} for row in generate_unnamed_tickets(100)]
    data, graph = write_parquet(tmp_path / "data.parquet", rows), tmp_path / "graph"
    settings = build_test_graph(data, graph, AUTO_OVERRIDES).manifest.settings
    assert (settings["text"]["stop_words"], settings["graph"]["name_edges"]) == ("english", False)
    train_test_model(data, tmp_path / "stored", {"graph.path": str(graph)})
    train_test_model(data, tmp_path / "direct")
    assert read_predictions(tmp_path / "stored") == read_predictions(tmp_path / "direct")
    flags = ("--graph", tmp_path / "direct" / "graph", "--out", tmp_path / "auto")
    assert cli("train", "--model", "auto", *flags)[0] == 0


@pytest.mark.parametrize("has_encoder", [False, True])
def test_few_labels_use_fallback_members_and_saved_model_agrees(tmp_path, deberta, has_encoder):
    rows = [
        row if index < 60 or row["split"] == "test" else row | {"label": ""}
        for index, row in enumerate(generate_unnamed_tickets(900))
    ]
    data, run = write_parquet(tmp_path / "data.parquet", rows), tmp_path / "run"
    overrides = AUTO_OVERRIDES | {"encoder.name": str(deberta) if has_encoder else None}
    metrics = train_test_model(data, run, overrides)
    weighted_names = {name for name, member in metrics["parts"].items() if member["share"]}
    assert weighted_names == {"linear", "self-trained", *["encoder"] * has_encoder}
    assert "fell back" in metrics["choices"][-1]
    assert metrics["test"]["accuracy"] > metrics["linear"]["test"]["accuracy"]
    assert "words" not in load_model(StoragePath.from_url(run / "model")).tables

    predict_corpus(str(run), {"data.path": str(data)}, str(output_path := tmp_path / "new.parquet"))
    actual = pq.read_table(output_path)["prob_login"]
    np.testing.assert_allclose(actual, read_predictions(run)["prob_login"], atol=1e-4)
