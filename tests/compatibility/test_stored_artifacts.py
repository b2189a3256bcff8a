"""Graphs, runs, models and checkpoints that an earlier release wrote still work.

These tests use only the documented interface and file formats. `generate.py` describes the archive.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from dist_textgraph import TextGraphClassifier

ARCHIVE_PATH = Path(__file__).with_name("5f96f49.tar.xz")
SAMPLED_ARCHIVE_PATH = Path(__file__).with_name("5f96f49-sampled.tar.xz")
SAMPLED_CASE = "textgcn-sampled"
CASES = [
    "auto-english",
    "auto-chinese",
    "auto-encoder",
    "textgcn",
    "poi",
    "degraph",
    "maskgcn",
    "linear",
]
# Absolute tolerances on probabilities. Another CPU rounds differently, and training amplifies that.
INFERENCE_TOLERANCE, TRAINING_TOLERANCE = 1e-4, 2e-3


@pytest.fixture(autouse=True)
def _unpack_archive(request, tmp_path, monkeypatch):
    """Make a private copy of the archive the working directory."""
    is_sampled = "case" in request.fixturenames and request.getfixturevalue("case") == SAMPLED_CASE
    shutil.unpack_archive(SAMPLED_ARCHIVE_PATH if is_sampled else ARCHIVE_PATH, tmp_path)
    monkeypatch.chdir(tmp_path)
    # A run's identity includes the absolute path of a local encoder.
    for record_path in tmp_path.glob("*/*/run.json"):
        record = read_json(record_path)
        if record["identity"]["encoder.name"]:
            record["identity"]["encoder.name"] = str(Path.cwd() / "encoder")
            record_path.write_text(json.dumps(record))


@pytest.fixture
def train_case(cli):
    """Run the `train` command that wrote a case, and return its stderr."""

    def run_train(case, run_directory, *extra_arguments):
        arguments = read_json("cases.json")[case]["arguments"]
        status, _, stderr = cli("train", *arguments, *extra_arguments, "--out", run_directory)
        assert status == 0, stderr
        return stderr

    return run_train


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read_epochs(run_directory):
    lines = Path(run_directory, "history.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def read_checkpoint_epochs(run_directory):
    """Return the history in the newest committed checkpoint."""
    manifests = Path(run_directory).glob("checkpoints/*/checkpoint.json")
    notes = (read_json(path.with_name("notes.json")) for path in manifests)
    return max((note["fit"]["history"] for note in notes), key=len)


def read_probabilities(path):
    table = pq.read_table(path)
    return np.column_stack([table[name] for name in table.column_names if name.startswith("prob_")])


def assert_predictions_close(actual_path, expected_path, tolerance):
    actual, expected = pq.read_table(actual_path), pq.read_table(expected_path)
    assert actual.schema == expected.schema
    assert actual["id"] == expected["id"]
    probabilities = read_probabilities(expected_path)
    np.testing.assert_allclose(read_probabilities(actual_path), probabilities, 0, tolerance)
    np.testing.assert_allclose(actual["confidence"], expected["confidence"], 0, tolerance)
    runner_up, best = np.sort(probabilities)[:, -2:].T
    untied_mask = best - runner_up > 2 * tolerance
    assert actual["predicted"].filter(untied_mask) == expected["predicted"].filter(untied_mask)


def assert_matches_finished_run(run_directory, case):
    expected_path = f"{case}/finished/predictions.parquet"
    actual_path = f"{run_directory}/predictions.parquet"
    assert_predictions_close(actual_path, expected_path, TRAINING_TOLERANCE)
    actual_losses, expected_losses = (
        [epoch["train_loss"] for epoch in read_epochs(directory)]
        for directory in (run_directory, f"{case}/finished")
    )
    assert actual_losses == pytest.approx(expected_losses, abs=TRAINING_TOLERANCE)


@pytest.mark.parametrize("case", [*CASES, SAMPLED_CASE])
def test_stored_model_predicts_stored_probabilities(cli, case):
    shutil.rmtree("encoder")  # a model contains its encoder
    data_path = read_json("cases.json")[case]["unseen"]
    status, _, stderr = cli(
        "predict", f"{case}/finished", "--data", data_path, "--out=actual.parquet", "--device=cpu"
    )
    assert status == 0, stderr
    assert_predictions_close("actual.parquet", f"{case}/unseen.parquet", INFERENCE_TOLERANCE)


@pytest.mark.parametrize("case", CASES)
def test_stored_run_loads_as_classifier(case):
    classifier = TextGraphClassifier.load(f"{case}/finished", device="cpu")
    documents = pq.read_table(read_json("cases.json")[case]["unseen"], columns=["text", "name"])
    expected = read_probabilities(f"{case}/unseen.parquet")
    np.testing.assert_allclose(
        classifier.predict_proba(documents), expected, 0, INFERENCE_TOLERANCE
    )
    assert classifier.metrics_ == read_json(f"{case}/finished/metrics.json")


@pytest.mark.parametrize("case", CASES)
def test_finished_run_is_not_trained_again(train_case, case):
    def read_files():
        paths = Path(case, "finished").rglob("*")
        return {path: path.read_bytes() for path in paths if path.is_file()}

    expected = read_files()
    assert "already finished" in train_case(case, f"{case}/finished")
    assert read_files() == expected


@pytest.mark.parametrize("case", [*CASES, pytest.param(SAMPLED_CASE, marks=pytest.mark.cluster)])
def test_unfinished_run_resumes_from_checkpoint(train_case, case):
    run_directory = f"{case}/unfinished"
    completed_epochs = read_checkpoint_epochs(run_directory)
    train_case(case, run_directory)
    # Each epoch records its duration, which training that epoch again would change.
    assert completed_epochs
    assert read_epochs(run_directory)[: len(completed_epochs)] == completed_epochs
    assert_matches_finished_run(run_directory, case)


@pytest.mark.parametrize("case", CASES)
def test_stored_graph_trains_to_stored_predictions(train_case, case):
    train_case(case, "run", "--graph", f"{case}/finished/graph")
    assert not Path("run/graph").exists()
    assert_matches_finished_run("run", case)


def test_pickled_classifier_predicts_stored_probabilities():
    classifier = pickle.loads(Path("classifier.pickle").read_bytes())
    expected = read_json("classifier.json")
    assert classifier.get_params().items() >= expected["parameters"].items()
    assert classifier.classes_.tolist() == expected["classes"]
    assert classifier.metrics_ == expected["metrics"]
    assert classifier.transduction_.tolist() == expected["transduction"]
    assert classifier.predict(expected["texts"]).tolist() == expected["predictions"]
    np.testing.assert_allclose(
        classifier.predict_proba(expected["texts"]),
        expected["probabilities"],
        atol=INFERENCE_TOLERANCE,
    )
