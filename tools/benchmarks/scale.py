"""Scaling with the number of workers and of documents, on a private Ray cluster."""

import subprocess
import sys
import time
from functools import partial
from statistics import median

import psutil

from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.pipeline.build import run_build_stages
from dist_textgraph.pipeline.executors import start_executor
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.storage.path import StoragePath
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.memory import ROLES_BY_ACTOR_CLASS, monitor_peak_memory
from tools.benchmarks.processes import PROJECT_ROOT, format_cli_command, format_set_flags, run_cli
from tools.benchmarks.runs import read_epoch_seconds, read_metrics
from tools.benchmarks.tables import print_header, print_row
from tools.benchmarks.timing import time_call

ROLES = ("driver", *ROLES_BY_ACTOR_CLASS.values())


def _measure_workers(document_count: int, benchmark: BenchmarkContext) -> None:
    """Compare one single-threaded worker in process with two on Ray, after a warm-up build."""
    print_header("Work", "One worker, s", "Two workers, s", "Speed-up")
    build_seconds, epoch_seconds = [], []
    inputs = {"model.name": "textgcn", "data.path": str(benchmark.generate_corpus(document_count))}
    directory = StoragePath.from_url(benchmark.work_directory)
    for world_size in (1, 2):
        execution = {"execution.workers": world_size, "execution.threads": 1}
        settings = resolve_settings(inputs | execution | {"execution.device": "cpu"})
        graph_directories = [
            directory / f"graph-{world_size}-{index}" for index in range(1 + benchmark.repeat_count)
        ]
        with start_executor(settings, directory) as executor:
            seconds = [
                time_call(run_build_stages, settings, path, executor) for path in graph_directories
            ]
        build_seconds.append(median(seconds[1:]))
        run_directory = benchmark.work_directory / f"run-{world_size}"
        flags = format_set_flags(execution | {"train.epochs": 9, "model.baseline": False})
        run_cli("train", "--graph", graph_directories[-1], "--out", run_directory, *flags)
        epoch_seconds.append(read_epoch_seconds(run_directory))
    print_row("Build", *build_seconds, build_seconds[0] / build_seconds[1])
    print_row("Exact epoch", *epoch_seconds, epoch_seconds[0] / epoch_seconds[1])


measure_workers_60k = partial(_measure_workers, 60_000)
measure_workers_200k = partial(_measure_workers, 200_000)


def measure_million_documents(benchmark: BenchmarkContext) -> None:
    """Time `build` and `train` on two workers, including start-up."""
    memory_titles = (f"{role}, GB" for role in ROLES)
    print_header("Documents", "Command", "Seconds", "An epoch, s", "Accuracy", *memory_titles)
    for document_count in (100_000, 1_000_000):
        graph_directory = benchmark.work_directory / f"graph-{document_count}"
        inputs = ("--model", "textgcn", "--data", benchmark.generate_corpus(document_count))
        seconds, memory_cells = _profile_command("build", *inputs, "--out", graph_directory)
        print_row(f"{document_count:,}", "build", seconds, "", "", *memory_cells)
        for engine, epoch_count in (("exact", 25), ("sampled", 1)):
            run_directory = benchmark.work_directory / f"{engine}-{document_count}"
            flags = ("--graph", graph_directory, "--engine", engine, "--epochs", epoch_count)
            seconds, memory_cells = _profile_command("train", *flags, "--out", run_directory)
            print_row(
                f"{document_count:,}",
                f"{engine}, --epochs {epoch_count}",
                seconds,
                read_epoch_seconds(run_directory),
                100 * read_metrics(run_directory)["test"]["accuracy"],
                *memory_cells,
            )
        graph = StoredGraph.open(StoragePath.from_url(graph_directory))
        stored_bytes = sum(path.stat().st_size for path in graph_directory.rglob("*.arrow"))
        print(f"{graph}; {stored_bytes / 1e9:.2f} GB", file=sys.stderr)


def _profile_command(*arguments: object) -> tuple[float, list[float | str]]:
    """Run a command on two workers. Return its seconds, and the peak GB of each of `ROLES`."""
    command, start_time = format_cli_command(*arguments, "--workers", 2), time.perf_counter()
    with (
        psutil.Popen(command, cwd=PROJECT_ROOT, stdout=subprocess.DEVNULL) as driver,
        monitor_peak_memory(
            lambda: [driver, *driver.children(recursive=True)], driver.pid
        ) as peak_bytes,
    ):
        if status := driver.wait():
            raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start_time, [peak_bytes[role] / 1e9 or "" for role in ROLES]
