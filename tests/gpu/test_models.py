"""Every registered model on CUDA against its CPU result, and the automatic choice of device."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch

from dist_textgraph.artifacts.predictions import get_probabilities
from dist_textgraph.models.registry import MODELS
from dist_textgraph.pipeline.predict import load_predictor
from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    generate_labeled_tickets,
    read_predictions,
    train_test_model,
)
from tests.support.encoders import copy_without_dropout, get_degraph_overrides
from tests.support.faults import train_until_interrupted

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

CPU, CUDA = {"execution.device": "cpu"}, {"execution.device": "cuda"}

# Bounds on the mean total variation distance between rows of probabilities. A GPU rounds operands
# to bfloat16, and training amplifies the differences.
TRAINING_TOLERANCE = 0.03
PREDICTION_TOLERANCE = 0.01

SMALL_JOB_PROGRAM = """
import sys, torch
from dist_textgraph.cli import main
data, run, output = sys.argv[1:]
assert main(["train", "--data", data, "--out", run]) == 0
assert main(["predict", run, "--data", data, "--out", output]) == 0
assert not torch.cuda.is_initialized()
"""


@pytest.fixture(params=[*MODELS, "auto-encoder", "linear-newton"])
def overrides(request, deberta, tmp_path):
    encoder = copy_without_dropout(deberta, tmp_path)  # its masks differ between devices
    special_overrides = {
        "degraph": get_degraph_overrides(encoder),
        "maskgcn": SMALL_MASKGCN_OVERRIDES,
        "auto-encoder": {"model.name": "auto", "encoder.name": str(encoder)},
        "linear-newton": {"model.name": "linear", "model.linear_cost": 20, "train.epochs": 50},
    }
    # Without a stopping rule, rounding cannot change the number of epochs.
    return special_overrides.get(request.param, {"model.name": request.param}) | {
        "train.patience": 100,
        "train.solved_loss": 0,
    }


@pytest.fixture
def cpu_run(tmp_path, tickets, overrides):
    train_test_model(tickets, tmp_path / "cpu", overrides | CPU)
    return tmp_path / "cpu"


def assert_predictions_close(actual, expected, tolerance):
    differences = get_probabilities(actual) - get_probabilities(expected)
    assert np.abs(differences).sum(axis=1).mean() / 2 < tolerance


def predict_new_rows(run, device_overrides):
    documents = pa.RecordBatch.from_pylist(generate_labeled_tickets(100, seed=1))
    return load_predictor(str(run), device_overrides).predict(documents)


def test_training_and_prediction_on_cuda_match_cpu(tmp_path, tickets, overrides, cpu_run):
    metrics = train_test_model(tickets, cuda_run := tmp_path / "cuda", overrides | CUDA)
    assert "kernel_backend" in metrics
    assert_predictions_close(*map(read_predictions, (cuda_run, cpu_run)), TRAINING_TOLERANCE)

    expected = predict_new_rows(cpu_run, CPU)
    assert_predictions_close(predict_new_rows(cpu_run, CUDA), expected, PREDICTION_TOLERANCE)
    assert_predictions_close(predict_new_rows(cuda_run, CPU), expected, TRAINING_TOLERANCE)


@pytest.mark.parametrize(("first", "second"), [(CPU, CUDA), (CUDA, CPU)], ids=["to-cuda", "to-cpu"])
def test_checkpoint_resumes_on_other_device(
    tmp_path, tickets, overrides, cpu_run, first, second, caplog
):
    run = tmp_path / "resumed"
    train_until_interrupted(tickets, run, overrides | first, checkpoint_count=2)
    with caplog.at_level("INFO", "dist_textgraph"):
        train_test_model(tickets, run, overrides | second)
    assert "Resuming from a checkpoint" in caplog.text
    assert_predictions_close(*map(read_predictions, (run, cpu_run)), TRAINING_TOLERANCE)


def test_small_job_creates_no_cuda_context(tmp_path, tickets):
    arguments = tickets, tmp_path / "run", tmp_path / "predictions.csv"
    command = [sys.executable, "-c", SMALL_JOB_PROGRAM, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "Device: cpu" in result.stderr) == (0, True), result.stderr
