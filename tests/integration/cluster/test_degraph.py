"""DeGraph-Net on two hosts, compared with one in-process worker."""

import json
import logging
import sys
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from dist_textgraph.pipeline.predict import predict_corpus
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import (
    build_test_graph,
    create_rows,
    generate_labeled_tickets,
    read_history,
    read_predictions,
    train_test_model,
    write_parquet,
)
from tests.support.encoders import (
    copy_without_dropout,
    create_degraph_learner,
    get_degraph_overrides,
)

pytestmark = pytest.mark.cluster


@pytest.fixture
def data(tmp_path):
    return write_parquet(tmp_path / "data.parquet", generate_labeled_tickets(90))


@pytest.fixture
def overrides(deberta, tmp_path):
    """A micro-batch replaces its documents in the bank, so at size 1 all worker counts agree."""
    schedule = {"encoder.micro_batch_size": 1, "encoder.warmup_epochs": 1, "train.epochs": 3}
    learning_rates = {"encoder.warmup_learning_rate": 1e-3, "encoder.learning_rate": 1e-3}
    execution = {"execution.device": "cpu", "execution.threads": 1, "model.baseline": False}
    return (
        get_degraph_overrides(copy_without_dropout(deberta, tmp_path))
        | schedule
        | learning_rates
        | execution
    )


def get_losses(epochs):
    return [(epoch["train_loss"], epoch["val_loss"]) for epoch in epochs]


def find_actor_pids(hosts, title):
    return hosts.run_command("pgrep", "-f", f"^ray::{title}").stdout.split()


def test_sampled_engine_recovers_from_a_killed_refresh_actor(hosts, tmp_path, data, overrides):
    train_test_model(data, tmp_path / "one", overrides)
    settings = [f"--set={key}={value}" for key, value in overrides.items()]
    with hosts.assert_no_leaks():
        job = hosts.start_process(
            *("ray", "job", "submit", "--", sys.executable, "-m", "dist_textgraph.train"),
            *("--data", data, "--out", tmp_path / "two", "--workers", 2, "--engine", "sampled"),
            *settings,
            "--set=refresh.actors=1",
        )
        for title in ("RayTrainW", "PoolActor.run"):
            while job.poll() is None and not (pids := find_actor_pids(hosts, title)):
                time.sleep(0.2)
        hosts.run_command("kill", "-9", *pids)
        output = job.communicate(timeout=300)[0]
    assert job.returncode == 0, output
    assert "Replacing an actor, as refresh actor 0 on" in output
    expected_run, actual_run = tmp_path / "one", tmp_path / "two"
    assert json.loads((actual_run / "metrics.json").read_text())["engine"] == "sampled"
    np.testing.assert_allclose(
        get_losses(read_history(actual_run)), get_losses(read_history(expected_run)), atol=1e-4
    )
    np.testing.assert_allclose(
        *(read_predictions(run)["prob_login"] for run in (expected_run, actual_run)), atol=1e-3
    )


def train_and_predict(data, run, overrides):
    logging.getLogger("dist_textgraph").addHandler(logging.NullHandler())
    train_test_model(data, run, overrides)
    predict_corpus(run, overrides | {"data.path": data}, f"{run}.parquet")


def test_overlapped_refresh_on_the_exact_engine_matches_one_worker(
    hosts, tmp_path, data, overrides
):
    overrides |= {"refresh.mode": "overlapped"}
    graph, epochs = build_test_graph(data, tmp_path / "graph", overrides), []
    learner = create_degraph_learner(graph, overrides, tmp_path)
    run_training_loop(learner, learner.context, lambda epoch: epochs.append(vars(epoch)))

    run = tmp_path / "run"
    hosts.assert_runs_cleanly(
        train_and_predict, str(data), str(run), overrides | {"execution.workers": 2}
    )
    np.testing.assert_allclose(get_losses(read_history(run)), get_losses(epochs), atol=1e-4)
    predictions = pq.read_table(tmp_path / "run.parquet")
    np.testing.assert_allclose(
        predictions["prob_login"], read_predictions(run)["prob_login"], atol=1e-5
    )


def test_workers_without_rows_or_refresh_actors_match_one_worker(hosts, tmp_path, overrides):
    data = write_parquet(tmp_path / "two-rows.parquet", create_rows(["good", "bad"]))
    train_test_model(data, tmp_path / "one", overrides)
    overrides |= {"execution.workers": 3, "refresh.actors": 0, "train.engine": "sampled"}
    hosts.assert_runs_cleanly(train_test_model, str(data), str(tmp_path / "three"), overrides)
    runs = (read_predictions(tmp_path / name)["prob_a"] for name in ("one", "three"))
    np.testing.assert_allclose(*runs, atol=1e-3)
