"""Whole commands on two hosts, compared with one in-process worker."""

import json
import logging
import re
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from dist_textgraph.cluster.dgl.graph_service import start_graph_service
from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.sampled_learner import SampledLearner
from dist_textgraph.models.linear.learner import LinearLearner
from dist_textgraph.pipeline.predict import evaluate_model, predict_corpus
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import (
    build_test_graph,
    create_rows,
    generate_labeled_tickets,
    read_history,
    read_predictions,
    snapshot_directory,
    train_test_model,
    write_parquet,
)
from tests.support.s3 import start_s3_server

pytestmark = pytest.mark.cluster

ALL_EDGE_TYPES_OVERRIDES = {"graph.name_edges": True, "graph.max_word_edges": 500}


@pytest.fixture
def shards(tmp_path):
    """Files of unequal size, one of them empty, with no split column."""
    rows = [
        {key: row[key] for key in ("id", "text", "label", "name")}
        for row in generate_labeled_tickets(600)
    ]
    for index, (start, stop) in enumerate([(0, 400), (400, 401), (401, 600)]):
        file = write_parquet(tmp_path / "shards" / f"part-{2 * index}.parquet", rows[start:stop])
    pq.write_table(pq.read_table(file)[:0], tmp_path / "shards" / "part-1.parquet")
    return tmp_path / "shards"


def build_graphs(data, directory, worker_counts):
    for worker_count in worker_counts:
        build_test_graph(
            data,
            f"{directory}/{worker_count}",
            ALL_EDGE_TYPES_OVERRIDES | {"execution.workers": worker_count},
        )


def test_graph_is_identical_for_1_2_and_5_actors(hosts, tmp_path, shards):
    hosts.assert_runs_cleanly(
        call_without_logging, "build_graphs", str(shards), str(tmp_path), [1, 2, 5]
    )
    one, two, five = (
        {
            path.relative_to(directory): content
            for path, content in snapshot_directory(directory).items()
        }
        for directory in (tmp_path / name for name in "125")
    )
    assert len(one) > 5
    assert one == two == five


def call_without_logging(name, *arguments):
    logging.getLogger("dist_textgraph").addHandler(logging.NullHandler())
    globals()[name](*arguments)


def compare_with_one_worker(graph, worker):
    """Each worker also trains on the whole graph, and compares the rows of its partition."""
    settings = resolve_settings({"model.layers": 3, "model.hidden": 32, "train.fanout": 10_000})
    context, reference_context = (
        create_training_context(settings, graph, worker_context, None)
        for worker_context in (worker, WorkerContext(0, 1, "cpu", 1, lambda _: None))
    )
    documents, nodes = context.partition.documents, context.partition.node_ids
    local_rows, global_rows = (
        torch.arange(len(documents)),
        torch.arange(documents.start, documents.stop),
    )
    assert_close = partial(torch.testing.assert_close, atol=1e-5, rtol=1e-5)

    exact, reference, losses = ExactLearner(context), ExactLearner(reference_context), []
    for step in (1, 2, 3):
        (loss, (sharded, *replicated)), (expected_loss, (expected_rows, *expected_replicated)) = (
            exact.compute_gradients(step),
            reference.compute_gradients(step),
        )
        assert_close(
            [loss, sharded, replicated], [expected_loss, expected_rows[nodes], expected_replicated]
        )
        losses.append(reference.train_epoch(step))
        assert_close(exact.train_epoch(step), losses[-1])
    assert_close(exact.export_model().arrays, reference.export_model().arrays, atol=1e-3)

    linear, reference_linear = LinearLearner(context), LinearLearner(reference_context)
    for learner in (linear, reference_linear):  # Newton steps; coordinate descent
        learner.svm.fit(learner.context.labels.train)
    assert_close(linear.svm.compute_loss(), reference_linear.svm.compute_loss(), atol=1e-3)
    assert_close(
        linear.svm.compute_margins(local_rows),
        reference_linear.svm.compute_margins(global_rows),
        atol=5e-3,
    )

    layout = SamplerGraphLayout(graph, worker.world_size)
    with start_graph_service(worker, layout.offsets.tolist(), layout.build_in_edges) as sampler:
        sampled, batch = (
            SampledLearner(context, sampler, snapshot_file=None),
            np.arange(len(context.labels.train.rows)),
        )
        assert_close([sampled.train_epoch(step) for step in (1, 2, 3)], losses)
        assert_close(
            sampled.compute_logits(local_rows), reference.compute_logits(global_rows), atol=1e-3
        )
        assert_close(
            sampled.forward(sampled.sample_batch(batch), None)[0],
            sampled.compute_logits(context.labels.train.rows),
        )

        sampled.context = replace(context, train=context.train.model_copy(update={"fanout": 8}))
        for weight in sampled.parameters:
            weight.data.abs_()  # ReLU is then linear, so unbiased sums give unbiased logits
        with torch.no_grad():
            sampled_logits = torch.stack(
                [sampled.forward(sampled.sample_batch(batch), None)[0] for _ in range(64)]
            )
        full_logits = sampled.compute_logits(context.labels.train.rows)
        sample_error, mean_error = (
            (sampled_logits - full_logits).flatten(1).norm(dim=1).mean(),
            (sampled_logits.mean(0) - full_logits).norm(),
        )
        assert 0 < mean_error < sample_error / 3


def check_learners(data, directory):
    graph = build_test_graph(data, directory, ALL_EDGE_TYPES_OVERRIDES)
    with open_ray_executor(3, "cpu", 1) as executor:
        executor.run_on_all_workers(partial(compare_with_one_worker, graph), lambda _: None)


def test_three_workers_match_one_with_dropout_on_both_engines(hosts, tmp_path, shards):
    hosts.assert_runs_cleanly(
        call_without_logging, "check_learners", str(shards), str(tmp_path / "graph")
    )


def run_cli(hosts, *arguments, **options):
    with hosts.assert_no_leaks():
        flags = ("--device", "cpu", "--set", "execution.threads=1")
        process = hosts.run_command(
            sys.executable, "-m", "dist_textgraph", *arguments, *flags, **options
        )
    assert process.returncode == 0, process.stderr
    return process


def test_run_on_a_private_ray_matches_one_worker(hosts, tmp_path, shards):
    one, two = tmp_path / "one", tmp_path / "two"
    metrics = train_test_model(shards, one, {"model.name": "auto"})
    process = run_cli(
        hosts,
        "train",
        "--data",
        shards,
        "--out",
        two,
        "--workers",
        2,
        "--epochs",
        25,
        env=hosts.no_ray_environment,
    )
    assert "Engine: exact" in process.stderr
    assert len(process.stderr.splitlines()) < 15, process.stderr
    assert json.loads((two / "metrics.json").read_text())["test"] == metrics["test"]
    losses = ([line["train_loss"] for line in read_history(run)[:5]] for run in (one, two))
    np.testing.assert_allclose(*losses, atol=1e-5)
    # The report's counts and examples cover the rows of both workers.
    pages = (re.sub(r"\d+\.\d+", "", (run / "report.html").read_text()) for run in (one, two))
    assert next(pages).partition("<h2>Classes")[2] == next(pages).partition("<h2>Classes")[2] != ""
    assert read_predictions(two).select(["id", "predicted"]) == read_predictions(one).select(
        ["id", "predicted"]
    )

    titled_csv = tmp_path / "titled.csv"
    titled_csv.write_text("Tickets, May\n\nid,text\n1,refund\n")
    assert (
        "titled.csv"
        in run_cli(
            hosts, "predict", two, "--data", titled_csv, "--out", tmp_path / "t.csv", "--workers", 2
        ).stderr
    )
    run_cli(
        hosts, "predict", two, "--data", shards, "--out", tmp_path / "ray.parquet", "--workers", 2
    )
    predict_corpus(str(two), {"data.path": str(shards)}, str(tmp_path / "local.parquet"))
    assert pq.read_table(tmp_path / "ray.parquet") == pq.read_table(tmp_path / "local.parquet")


@pytest.mark.parametrize("engine", ["exact", "sampled"])
def test_training_succeeds_with_fewer_rows_than_workers(hosts, tmp_path, engine):
    data = write_parquet(tmp_path / "data.parquet", create_rows(["good", "bad"]))
    flags = ("--workers", 3, "--engine", engine, "--epochs", 10)
    run_cli(hosts, "train", "--data", data, "--out", tmp_path / "run", *flags)
    assert read_predictions(tmp_path / "run")["predicted"].to_pylist() == ["a", "b"]


def copy_directory(source, target):
    source, target = StoragePath.from_url(source), StoragePath.from_url(target)
    for path in source.fs.find(source.path):
        (target / path.removeprefix(f"{source.path}/")).write_bytes(source.fs.cat_file(path))


def check_failed_write(url):
    file = StoragePath.from_url(url)
    file.write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), file.open_atomic_writer() as stream:
        stream.write(b"half") / 0
    assert file.read_bytes() == b"old"


def test_ray_job_reads_and_writes_s3(hosts, tmp_path, shards):
    with start_s3_server(hosts) as s3:
        hosts.assert_runs_cleanly(
            copy_directory, str(shards), f"{s3.url}/shards", env=s3.environment
        )
        variables = [f"{name}={value}" for name, value in s3.environment.items()]
        with hosts.assert_no_leaks():
            job = hosts.submit_job(
                *("env", *variables, sys.executable, "-m", "dist_textgraph.train"),
                *("--data", f"{s3.url}/shards/*.parquet", "--out", f"{s3.url}/run"),
                *("--model", "poi", "--workers", 2, "--engine", "sampled", "--epochs", 25),
                *("--device", "cpu", "--set", "execution.threads=1"),
            )
        assert job.returncode == 0, job.stdout
        hosts.assert_runs_cleanly(
            copy_directory, f"{s3.url}/run", str(tmp_path / "run"), env=s3.environment
        )
        hosts.assert_runs_cleanly(check_failed_write, f"{s3.url}/file", env=s3.environment)

    run = tmp_path / "run"
    train_test_model(shards, tmp_path / "local", {"model.name": "poi"})
    names = (
        {path.relative_to(directory) for path in snapshot_directory(directory)}
        for directory in (run, tmp_path / "local")
    )
    assert next(names) == next(names)
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["engine"], len(read_history(run))) == ("sampled", metrics["epochs"])
    assert metrics["test"]["accuracy"] > 0.8
    assert read_predictions(run)["id"].to_pylist() == [f"{index:04}" for index in range(600)]
    new_data = write_parquet(tmp_path / "new.parquet", generate_labeled_tickets(300, seed=1))
    assert evaluate_model(str(run), {"data.path": str(new_data)})["accuracy"] > 0.8


def train_with_no_memory(data, out):
    from dist_textgraph.pipeline import planning

    planning.USABLE_MEMORY_FRACTION = 0
    train_test_model(data, out, {"execution.device": "cpu", "execution.threads": 1})


def test_oversized_graph_uses_the_sampled_engine_also_on_rerun(hosts, tmp_path, tickets):
    hosts.assert_runs_cleanly(
        call_without_logging, "train_with_no_memory", str(tickets), str(tmp_path / "run")
    )
    flags = ("--model", "textgcn", "--epochs", 25)
    process = run_cli(hosts, "train", "--data", tickets, "--out", tmp_path / "run", *flags)
    assert "already finished" in process.stderr
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["engine"] == "sampled"
