import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from dist_textgraph.pipeline.predict import predict_corpus
from tests.support.corpora import (
    generate_labeled_tickets,
    read_history,
    read_predictions,
    train_test_model,
    write_parquet,
)
from tests.support.encoders import copy_without_dropout, get_degraph_overrides


def assert_saved_model_reproduces_run(data_path, run, metrics, tolerance=1e-5):
    output_path = run.with_suffix(".parquet")
    predict_corpus(str(run), {"data.path": str(data_path)}, str(output_path))
    actual, expected = pq.read_table(output_path), read_predictions(run)
    np.testing.assert_allclose(actual["prob_login"], expected["prob_login"], atol=tolerance)
    best_epoch = read_history(run)[metrics["best_epoch"] - 1]
    assert metrics["val"]["accuracy"] == best_epoch["val_accuracy"]
    card = json.loads((run / "model" / "model.json").read_text())
    assert card["model"]["graph_weight"] == metrics["graph_weight"]


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"model.graph_weight": 0},
        {"model.graph_weight": 1, "encoder.warmup_epochs": 0},
        {"model.choose_graph_weight": True},
        {"encoder.frozen": True, "train.epochs": 20},
        {"encoder.precision": "bfloat16", "train.epochs": 2},
    ],
    ids=str,
)
def test_saved_model_reproduces_the_run(tickets, deberta, tmp_path, variant):
    metrics = train_test_model(tickets, tmp_path / "run", get_degraph_overrides(deberta) | variant)
    tolerance = 0.02 if "encoder.precision" in variant else 1e-5
    assert_saved_model_reproduces_run(tickets, tmp_path / "run", metrics, tolerance)


def test_saved_model_is_the_best_epoch_after_an_early_stop(deberta, tmp_path):
    rows = generate_labeled_tickets(300)
    labels = sorted({row["label"] for row in rows})
    for row in rows[::4]:  # wrong labels, so that learning raises the validation loss
        row.update(split="val", label=labels[labels.index(row["label"]) - 1])
    data_path = write_parquet(tmp_path / "data.parquet", rows)
    early_stopping = {"train.epochs": 12, "train.patience": 1, "train.judge_by": "loss"}
    overrides = get_degraph_overrides(deberta) | early_stopping
    metrics = train_test_model(data_path, tmp_path / "run", overrides)
    assert 2 < metrics["best_epoch"] < metrics["epochs"]
    assert_saved_model_reproduces_run(data_path, tmp_path / "run", metrics)


def test_predict_needs_neither_the_original_encoder_nor_the_hub(cli, tickets, deberta, tmp_path):
    source, run = copy_without_dropout(deberta, tmp_path), tmp_path / "run"
    train_test_model(tickets, run, get_degraph_overrides(source) | {"train.epochs": 1})
    source.rename(tmp_path / "moved")
    flags = ("--data", tickets, "--config", run / "config.yaml")
    assert cli("predict", run, *flags, "--out", tmp_path / "new.csv")[0] == 0
    train_test_model(tickets, run, overwrite=True)
    assert not (run / "model" / "encoder").exists()
