"""The time that checkpoints and Prometheus scrapes add to a run."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from dist_textgraph.monitoring.events import CheckpointEvent, Event, register_listener
from dist_textgraph.monitoring.prometheus import serve_metrics
from dist_textgraph.pipeline.train import train_model
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.tables import print_header, print_row
from tools.benchmarks.timing import time_call

METRICS_HOST, METRICS_PORT, EPOCH_COUNT = "127.0.0.1", 9464, 55


def measure_checkpoint_and_scrape_time(benchmark: BenchmarkContext) -> None:
    """Scrape once a second. Scrapes are counted as if they blocked training: an upper bound."""
    print_header("Run, s", "Checkpoints", "Checkpoints, s", "Scrapes, s", "Overhead, %")
    overrides = benchmark.get_textgcn_overrides("large")
    overrides |= {"train.epochs": EPOCH_COUNT, "train.patience": EPOCH_COUNT}
    checkpoint_seconds, stop_event = [], threading.Event()

    def time_scrapes() -> float:
        total_seconds = 0.0
        while not stop_event.wait(1):
            total_seconds += time_call(_scrape_metrics)
        return total_seconds

    def record_checkpoint(event: Event) -> None:
        if isinstance(event, CheckpointEvent):
            checkpoint_seconds.append(event.seconds)

    with (
        serve_metrics(METRICS_HOST, METRICS_PORT, 0),
        register_listener(record_checkpoint),
        ThreadPoolExecutor(1) as pool,
    ):
        scrape_future = pool.submit(time_scrapes)
        try:
            run = train_model(overrides, str(benchmark.work_directory / "run"), overwrite=True)
        finally:
            stop_event.set()
        overhead_seconds = sum(checkpoint_seconds), scrape_future.result()
    run_seconds = run["seconds"]["total"]
    overhead_percent = 100 * sum(overhead_seconds) / run_seconds
    print_row(run_seconds, len(checkpoint_seconds), *overhead_seconds, overhead_percent)


def _scrape_metrics() -> None:
    connection = HTTPConnection(METRICS_HOST, METRICS_PORT)
    connection.request("GET", "/metrics")
    connection.getresponse().read()
