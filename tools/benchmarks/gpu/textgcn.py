"""TextGCN's epoch on one GPU, against plain torch CSR on the same graph.

Our epoch is the wall time between epoch events of a whole `train` command, so it includes
validation, early stopping and reporting. The peer's is its median. Both stop by their own rules.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.monitoring.events import EpochEvent, Event, register_listener
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.train import train_model
from dist_textgraph.training.epoch_runner import MAX_EPOCHS_PER_BATCH
from tools.benchmarks.context import LARGE_DOCUMENT_COUNT
from tools.benchmarks.processes import run_python
from tools.benchmarks.tables import format_percent, print_header, print_row

GENERATED_DOCUMENT_COUNTS = {"large": LARGE_DOCUMENT_COUNT, "million": 1_000_000}
CORPUS_NAMES = ["r8", "ohsumed", *GENERATED_DOCUMENT_COUNTS]
MAX_EPOCH_COUNT = 200


def prepare_corpus(
    name: str, arguments: argparse.Namespace, work_directory: Path
) -> tuple[Path, StoredGraph]:
    """Return the corpus's path and its graph. A synthetic corpus is generated first."""
    data_path = arguments.data / f"{name}.parquet"
    if document_count := GENERATED_DOCUMENT_COUNTS.get(name):
        data_path = work_directory / "data"
        run_python(arguments.peers / "generate.py", data_path, "--documents", document_count)
    overrides = {"model.name": "textgcn", "data.path": str(data_path)}
    return data_path, build_graph(overrides, str(work_directory / "graph"))


def measure_training(graph: StoredGraph, device: str, run_directory: Path) -> tuple[float, Any]:
    """Return the seconds per epoch and the run's metrics."""
    event_times = []

    def record_time(event: Event) -> None:
        if isinstance(event, EpochEvent):
            event_times.append(time.perf_counter())

    overrides = {
        "model.name": "textgcn",
        "model.baseline": False,
        "graph.path": str(graph.directory),
        "execution.device": device,
        "train.epochs": MAX_EPOCH_COUNT,
    }
    with register_listener(record_time):
        metrics = train_model(overrides, str(run_directory))
    timed = event_times[MAX_EPOCHS_PER_BATCH - 1 :]  # the first batch compiles and captures
    return (timed[-1] - timed[0]) / (len(timed) - 1), metrics


def measure_peer(
    graph: StoredGraph, data_path: Path, arguments: argparse.Namespace
) -> dict[str, float]:
    documents = pd.read_parquet(data_path, columns=["label", "split"])
    # The peer expects a row for each node that precedes a document. Words belong to no split.
    words = pd.DataFrame({"label": documents.label[0], "split": ""}, index=range(graph.word_count))
    adjacency = GraphPartition(graph).build_adjacency()
    adjacency.sort_indices()
    train_peer = runpy.run_path(str(arguments.peers / "peers.py"))["train"]
    nodes = pd.concat([words, documents], ignore_index=True)
    return train_peer(nodes, adjacency, "torch", MAX_EPOCH_COUNT, device=arguments.device)


def print_comparison(
    name: str, data_path: Path, graph: StoredGraph, arguments: argparse.Namespace, run: Path
) -> None:
    seconds, metrics = measure_training(graph, arguments.device, run)
    peer = measure_peer(graph, data_path, arguments)
    print_row(
        name,
        metrics.get("sparse_product", {}).get("backend", metrics.get("kernel_backend", "cpu")),
        1000 * seconds,
        1000 * peer["epoch_s"],
        peer["epoch_s"] / seconds,
        format_percent([metrics["test"]["accuracy"]]),
        format_percent([peer["accuracy"]]),
        metrics["seconds"]["total"],
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has r8 and ohsumed .parquet")
    parser.add_argument(
        "--peers", type=Path, help="has peers.py and generate.py (default: peers/ beside --data)"
    )
    parser.add_argument("--corpora", nargs="+", choices=CORPUS_NAMES, default=CORPUS_NAMES)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    arguments.peers = (arguments.peers or arguments.data.resolve().parent / "peers").resolve()
    if not (arguments.peers / "peers.py").exists():
        parser.error(f"--peers={arguments.peers} has no peers.py")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU")
    print_header(
        *("Corpus", "Kernels", "Ours, ms", "torch, ms", "Speed-up"),
        *("Our accuracy", "torch's accuracy", "Our command on the stored graph, s"),
    )
    for name in arguments.corpora:
        with tempfile.TemporaryDirectory() as directory:
            data_path, graph = prepare_corpus(name, arguments, Path(directory))
            print_comparison(name, data_path, graph, arguments, Path(directory) / "run")


if __name__ == "__main__":
    main()
