"""Train runs over seeds, and read their results."""

import json
import random
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.pipeline.train import train_model
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.tables import format_percent

SUMMARY_TITLES = ("Accuracy", "Macro-F1", "Epochs", "Seconds")


def train_seeds(
    benchmark: BenchmarkContext, overrides: Mapping[str, Any], name: str
) -> list[RunMetrics]:
    """Train each seed, without the baseline, into the directory `NAME-SEED`."""
    return [
        train_model(
            {**overrides, "model.baseline": False, "train.seed": seed},
            str(benchmark.work_directory / f"{name}-{seed}"),
        )
        for seed in range(benchmark.seed_count)
    ]


def summarize_runs(runs: list[RunMetrics]) -> tuple[str, str, float, float]:
    """Return the cells of `SUMMARY_TITLES`: mean test scores, and median epochs and seconds."""
    return (
        format_percent(run["test"]["accuracy"] for run in runs),
        format_percent(run["test"]["macro_f1"] for run in runs),
        float(median(run["epochs"] for run in runs)),
        median(run["seconds"]["total"] for run in runs),
    )


def format_test_accuracy(run: RunMetrics) -> str:
    return format_percent([run["test"]["accuracy"]])


def read_metrics(run_directory: Path) -> RunMetrics:
    return json.loads((run_directory / "metrics.json").read_text())


def read_epoch_seconds(run_directory: Path) -> float:
    """Return the median duration of a run's epochs."""
    lines = (run_directory / "history.jsonl").read_text().splitlines()
    return median(json.loads(line)["seconds"] for line in lines)


def train_default_model(benchmark: BenchmarkContext, corpus_name: str) -> tuple[str, list[str]]:
    """Return the directory of a run with default settings, and its test texts in seeded order."""
    data_path = benchmark.get_corpus_path(corpus_name)
    run_directory = str(benchmark.work_directory / f"default-{corpus_name}")
    train_model({"data.path": str(data_path)}, run_directory)
    texts = pq.read_table(data_path, filters=pc.field("split") == "test")["text"].to_pylist()
    return run_directory, random.Random(0).sample(texts, len(texts))
