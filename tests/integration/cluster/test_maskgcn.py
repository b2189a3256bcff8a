"""MaskGCN on two hosts, compared with one in-process worker."""

import sys
from functools import partial

import numpy as np
import pytest
import torch

from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.models.maskgcn.learner import MaskGCNLearner
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    build_test_graph,
    generate_headlines,
    read_history,
    read_predictions,
    train_test_model,
    write_parquet,
)
from tests.support.parsers import save_tiny_ltp

pytestmark = pytest.mark.cluster

MASKED_OVERRIDES = SMALL_MASKGCN_OVERRIDES | {
    "model.masked_graphs": 0.5,
    "train.batch_size": 7,
    "train.epochs": 2,
}


def iter_gradients(graph, worker):
    learner = MaskGCNLearner(
        create_training_context(resolve_settings(MASKED_OVERRIDES), graph, worker, None)
    )
    for step, batch in enumerate(learner.batch_sampler.get_batches(1)):
        rows = learner.local_rows.take(batch.indices)
        loss = learner.step_runner.accumulate_gradients(rows, step, batch.global_row_count)
        learner.context.communicator.all_reduce(loss)
        dense, *row_gradients = learner.step_runner.optimizer.all_reduce_gradients()
        yield loss, [gradient.flatten() for gradient in dense], row_gradients
        learner.network.zero_grad()


def compare_with_one_worker(graph, worker):
    actual, expected = (
        list(iter_gradients(graph, context))
        for context in (worker, WorkerContext(0, 1, "cpu", 1, lambda _: 0))
    )
    assert len(actual) == 7
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)


def check_gradients(data, directory):
    graph = build_test_graph(data, directory, MASKED_OVERRIDES)
    with open_ray_executor(2, "cpu", 1) as executor:
        executor.run_on_all_workers(partial(compare_with_one_worker, graph), lambda _: None)


def test_gradients_of_two_workers_match_one_worker(hosts, tmp_path):
    data = write_parquet(tmp_path / "data.parquet", generate_headlines(60))
    hosts.assert_runs_cleanly(check_gradients, str(data), str(tmp_path / "graph"))


def test_ray_job_with_a_user_dictionary_matches_one_worker(hosts, tmp_path):
    data, dictionary = (
        write_parquet(tmp_path / "data.parquet", generate_headlines(90)),
        tmp_path / "words.txt",
    )
    dictionary.write_text("足球比赛\n冠军教练\n银行股票\n")
    overrides = MASKED_OVERRIDES | {
        "syntax.parser": "ltp",
        "syntax.parser_model": str(save_tiny_ltp(tmp_path / "ltp")),
        "syntax.dictionary_path": str(dictionary),
        "execution.device": "cpu",
        "execution.threads": 1,
    }
    expected_run, actual_run = tmp_path / "one", tmp_path / "two"
    train_test_model(data, expected_run, overrides)
    with hosts.assert_no_leaks():
        job = hosts.submit_job(
            *(sys.executable, "-m", "dist_textgraph.train", "--data", data, "--out", actual_run),
            *("--workers", 2, *(f"--set={key}={value}" for key, value in overrides.items())),
        )
    assert job.returncode == 0, job.stdout
    parses = (
        next(run.glob("graph/*/sentences-*")).read_bytes() for run in (expected_run, actual_run)
    )
    assert next(parses) == next(parses)
    losses = (
        [(epoch["train_loss"], epoch["val_loss"]) for epoch in read_history(run)]
        for run in (expected_run, actual_run)
    )
    np.testing.assert_allclose(*losses, atol=1e-3)
    np.testing.assert_allclose(
        *(read_predictions(run)["prob_a"] for run in (expected_run, actual_run)), atol=1e-2
    )
