"""TextGCN's speed on one worker, against the peers."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.pipeline.train import train_model
from dist_textgraph.storage.path import StoragePath
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.processes import ProcessResult, format_set_flags, run_cli, run_python
from tools.benchmarks.runs import read_epoch_seconds
from tools.benchmarks.tables import print_header, print_row


def time_epoch(
    overrides: dict[str, Any], run_directory: Path, epoch_count: int
) -> tuple[float, GraphPartition]:
    """Train a run, and return its median epoch seconds and its whole graph."""
    overrides = overrides | {"train.epochs": epoch_count, "model.baseline": False}
    train_model(overrides, str(run_directory))
    graph = StoredGraph.open(StoragePath.from_url(run_directory / "graph"))
    return read_epoch_seconds(run_directory), GraphPartition(graph)


def time_peer_epoch(
    benchmark: BenchmarkContext, frame: pd.DataFrame, adjacency: csr_array, epoch_count: int
) -> float:
    """Return the torch peer's epoch seconds on `adjacency`.

    Nodes are permuted to the peer's order, documents and then words by first occurrence, because
    words sorted by frequency would unbalance its threads.
    """
    node_count = adjacency.shape[0]
    word_count = node_count - len(frame)
    postings = adjacency[:word_count, word_count:].sorted_indices()
    word_order = postings.indices[postings.indptr[:-1]].argsort(kind="stable")
    node_order = np.r_[word_count:node_count, word_order]
    adjacency = adjacency[node_order][:, node_order].astype(np.float32).sorted_indices()
    return benchmark.peers_module.train(frame, adjacency, "torch", epoch_count)["epoch_s"]


def measure_epoch(benchmark: BenchmarkContext) -> None:
    """Time a training step and a validation pass, with both sides on the same graph."""
    print_header("Corpus", "Edges", "Ours, s", "torch, s", "Speed-up")
    speedups = []
    for name, epoch_count in {"mr": 11, "r8": 11, "ohsumed": 11, "large": 5}.items():
        overrides = benchmark.get_textgcn_overrides(name)
        seconds, partition = time_epoch(overrides, benchmark.work_directory / name, epoch_count)
        frame, adjacency = pd.read_parquet(overrides["data.path"]), partition.build_adjacency()
        peer_seconds = time_peer_epoch(benchmark, frame, adjacency, epoch_count)
        speedups.append(peer_seconds / seconds)
        print_row(name, f"{adjacency.nnz:,}", seconds, peer_seconds, speedups[-1])
    print_row("geometric mean", "", "", "", geometric_mean(speedups))


def measure_build(benchmark: BenchmarkContext) -> None:
    titles = ("Ours, s", "SciPy, s", "Speed-up", "With imports", "Ours, MB", "SciPy, MB")
    print_header("Corpus", *titles)
    for name in ("ohsumed", "large"):
        data_path, results, peer_results = benchmark.get_corpus_path(name), [], []
        for _ in range(benchmark.repeat_count):
            results.append(run_python("-m", "tools.benchmarks.timed_build", data_path))
            peer_results.append(run_python(benchmark.peers_script, "build", data_path))
        seconds, peer_seconds = (
            median(result.json_output["build_s"] for result in side)
            for side in (results, peer_results)
        )
        process_seconds, peak_mb = _compute_medians(results)
        peer_process_seconds, peer_peak_mb = _compute_medians(peer_results)
        speedups = (peer_seconds / seconds, peer_process_seconds / process_seconds)
        print_row(name, seconds, peer_seconds, *speedups, peak_mb, peer_peak_mb)


def _measure_command(corpus_name: str, max_epoch_count: int, benchmark: BenchmarkContext) -> None:
    """Time `train` for as many epochs as the peer ran.

    Unlike the peer, `train` also stores the graph, fits the baseline and writes the run directory.
    """
    print_header("Corpus", "Epochs", "Ours, s", "torch, s", "Speed-up", "Ours, MB", "torch, MB")
    data_path, results, peer_results = benchmark.get_corpus_path(corpus_name), [], []
    peer_arguments = ("train", data_path, "--impl", "torch", "--epochs", max_epoch_count)
    for index in range(benchmark.repeat_count):
        peer_results.append(run_python(benchmark.peers_script, *peer_arguments))
        epoch_count = peer_results[-1].json_output["epochs"]
        flags = format_set_flags(
            {"model.name": "textgcn", "train.epochs": epoch_count, "train.patience": epoch_count}
        )
        run_directory = benchmark.work_directory / f"run-{index}"
        results.append(run_cli("train", *flags, "--data", data_path, "--out", run_directory))
    (seconds, peak_mb), (peer_seconds, peer_peak_mb) = map(
        _compute_medians, (results, peer_results)
    )
    time_cells = (seconds, peer_seconds, peer_seconds / seconds)
    print_row(corpus_name, epoch_count, *time_cells, peak_mb, peer_peak_mb)


measure_ohsumed_command = partial(_measure_command, "ohsumed", 200)
measure_large_command = partial(_measure_command, "large", 25)


def measure_startup(benchmark: BenchmarkContext) -> None:
    print_header("Operation", "Seconds")
    help_seconds = median(run_python("-m", "dist_textgraph", "--help").seconds for _ in range(5))
    print_row("--help", help_seconds)
    flags = ("--model", "textgcn", "--data", benchmark.get_corpus_path("r8"), "--epochs", 1)
    directory = benchmark.work_directory
    environment = {"NUMBA_CACHE_DIR": str(directory / "numba")}
    cold_seconds, warm_seconds = (
        run_cli("train", *flags, "--out", directory / name, env=environment).seconds
        for name in ("cold", "warm")
    )
    print_row("R8 for one epoch", warm_seconds)
    print_row("Compiling the kernels, the first time only", cold_seconds - warm_seconds)


def _compute_medians(results: list[ProcessResult]) -> tuple[float, int]:
    """Return the median seconds and the median peak megabytes."""
    seconds = median(result.seconds for result in results)
    return seconds, round(median(result.peak_mb for result in results))
