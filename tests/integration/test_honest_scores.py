"""Scores and probabilities claim no more than the data supports."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from dist_textgraph import TextGraphClassifier
from dist_textgraph.models.registry import MODELS
from tests.support.corpora import SMALL_MASKGCN_OVERRIDES, train_test_model, write_parquet
from tests.support.encoders import get_degraph_overrides


def generate_random_rows(row_count):
    """Return rows whose labels are independent of their text."""
    generator = random.Random(0)
    words = [f"w{index}x" for index in range(300)]
    return [
        {"text": " ".join(generator.choices(words, k=12)), "label": "ab"[index % 2]}
        for index in range(row_count)
    ]


@pytest.fixture
def train_linear(cli, tmp_path):
    def run_train(rows):
        data_path = write_parquet(tmp_path / "data.parquet", rows)
        status, stdout, stderr = cli(
            "train", "--data", data_path, "--model", "linear", "--out", tmp_path / "run"
        )
        assert status == 0, stderr
        return json.loads((tmp_path / "run/metrics.json").read_text()), stdout + stderr

    return run_train


def test_drawn_splits_keep_duplicates_together(train_linear, tmp_path):
    rows = generate_random_rows(200)
    variants = [row | {"text": f" {row['text'].upper()}\u200b"} for row in rows]
    metrics, _ = train_linear(2 * (rows + variants))
    splits = pd.read_parquet(tmp_path / "run/splits.parquet")["split"].to_numpy().reshape(4, -1)
    assert (splits == splits[0]).all()
    assert metrics["test"]["accuracy"] < 0.7
    assert (metrics["duplicate_test_rows"], metrics["test_without_duplicates"]) == (0, None)


def test_shared_texts_are_scored_separately(train_linear, tmp_path):
    rows = generate_random_rows(160)
    train_rows = [row | {"split": "train"} for row in rows[:100]]
    metrics, output = train_linear(train_rows + [row | {"split": "test"} for row in rows[60:]])
    others = pd.read_parquet(tmp_path / "run/splits.parquet")[-60:]
    expected = (others["label"] == others["predicted"]).mean()
    assert metrics["duplicate_test_rows"] == 40
    assert metrics["test_without_duplicates"]["accuracy"] == expected < metrics["test"]["accuracy"]
    assert f"{expected:.2%}" in output
    assert f"<strong>{expected:.2%}" in (tmp_path / "run/report.html").read_text()


def test_untrained_classes_and_constant_predictions_are_reported(train_linear):
    rows = [{"text": "same text", "label": label, "split": "train"} for label in "aaaaaaab"]
    rows += [{"text": "same text", "label": label, "split": "test"} for label in "abc"]
    _, output = train_linear(rows)
    assert output.count("1 class(es) have no training row: 'c'") == 1
    assert output.count("predicts only one class, 'a'") == 1


@pytest.mark.parametrize("model_name", MODELS)
def test_confidence_shrinks_toward_prior(tmp_path, deberta, model_name):
    small_models = {"degraph": get_degraph_overrides(deberta), "maskgcn": SMALL_MASKGCN_OVERRIDES}
    overrides = small_models.get(model_name, {"model.name": model_name})
    rows = generate_random_rows(112)
    labels = [*"aaaaaaabbbbb", *[None] * 100]
    unknown_texts = ["", "\u200b " if model_name == "degraph" else "ψ"]
    texts = [row["text"] for row in rows[:-1]] + unknown_texts[1:]
    rows = [
        {"text": text, "label": label, "name": ""}
        for text, label in zip(texts, labels, strict=True)
    ]
    data_path = write_parquet(tmp_path / "data.parquet", rows)
    train_test_model(
        data_path, tmp_path / "run", {**overrides, "data.test_share": 0, "graph.name_edges": False}
    )

    in_run = pd.read_parquet(tmp_path / "run/predictions.parquet")[["prob_a", "prob_b"]].to_numpy()
    classifier = TextGraphClassifier.load(tmp_path / "run")
    for probabilities in (in_run[12:], classifier.predict_proba(texts[12:])):
        assert probabilities.max(axis=1).mean() < 0.68
    for probabilities in (in_run[-1], *classifier.predict_proba(unknown_texts)):
        np.testing.assert_allclose(probabilities, [7 / 12, 5 / 12], rtol=1e-5)


def test_encoder_truncation_is_counted(tmp_path, deberta, caplog):
    rows = [
        {"text": "a " * (2 if index >= 7 else 40), "label": "ab"[index % 2]} for index in range(20)
    ]
    overrides = {"model.name": "auto", "encoder.name": str(deberta), "encoder.max_tokens": 16}
    data_path = write_parquet(tmp_path / "data.parquet", rows)
    assert train_test_model(data_path, tmp_path / "run", overrides)["truncated"] == 7
    assert "truncated 7 of 20 documents" in caplog.text
