"""The Prometheus endpoint of a job with one worker, in this process."""

import json
import logging
import math
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dist_textgraph.monitoring import events
from dist_textgraph.monitoring.prometheus import serve_metrics
from tests.support.corpora import generate_labeled_tickets, read_history, write_parquet

ROOT = Path(__file__).parents[2]
PREFIX = "dist_textgraph_"
LONG_LINGER_SECONDS = 600
ROWS = generate_labeled_tickets(90)


class Endpoint(logging.Handler):
    """A client of the endpoint. It reads the port and the end of the job from the log."""

    def __init__(self):
        super().__init__()
        self.port, self.has_waited, self.on_waiting = None, False, lambda: None

    def emit(self, record):
        message = record.getMessage()
        if match := re.search(r":(\d+)/metrics", message):
            self.port = int(match[1])
        if message.startswith("Waiting"):
            self.has_waited = True
            self.on_waiting()

    def list_addresses(self):
        listening = (
            connection
            for connection in psutil.Process().net_connections()
            if connection.status == "LISTEN"
        )
        return [
            connection.laddr.ip for connection in listening if connection.laddr.port == self.port
        ]

    def request_text(self):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def scrape_values(self):
        """Return the samples, keyed by metric name and then label values in label name order."""
        return {
            (name.removeprefix(PREFIX), *(labels[key] for key in sorted(labels))): value
            for family in text_string_to_metric_families(self.request_text())
            for name, labels, value, *_ in family.samples
        }

    @contextmanager
    def capture_final_scrape(self):
        """Scrape from another thread, which races with the job's exit as Prometheus does."""
        values, scrapes = {}, []
        with ThreadPoolExecutor(1) as thread:
            self.on_waiting = lambda: scrapes.append(thread.submit(self.scrape_values))
            yield values
        values.update(scrapes[0].result())


@pytest.fixture
def endpoint():
    log, handler = logging.getLogger(serve_metrics.__module__), Endpoint()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    yield handler
    log.removeHandler(handler)
    log.setLevel(logging.NOTSET)


@pytest.fixture
def run_job(cli, tmp_path):
    data = write_parquet(tmp_path / "data.parquet", ROWS)

    def run_command(command, *extra_arguments, port=0, linger_seconds=LONG_LINGER_SECONDS):
        metrics = "--metrics-port", port, f"--set=execution.metrics_linger_seconds={linger_seconds}"
        return cli(command, "--data", data, "--out", tmp_path / "out", *metrics, *extra_arguments)

    return run_command


def test_final_scrape_matches_the_run_and_ends_the_job(run_job, endpoint, tmp_path):
    with endpoint.capture_final_scrape() as values:
        status, _, stderr = run_job(
            "train", "--epochs", 3, "--set=execution.checkpoint_seconds=1e-9"
        )
    assert status == 0, stderr
    assert not endpoint.list_addresses()

    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    last_epoch = read_history(tmp_path / "out")[-1]
    labeled_count = sum(bool(row["label"]) for row in ROWS)
    holdout_count = metrics["val"]["rows"] + metrics["test"]["rows"]
    expected = {
        ("state", "running"): 0,
        ("state", "finished"): 1,
        ("run_info", "exact", "auto", "1"): 1,
        ("stage", "Reading"): 0,
        ("stage", "Training"): 1,
        ("stage_progress_ratio", "Training"): 1,
        ("epoch",): metrics["epochs"],
        ("loss", "train"): last_epoch["train_loss"],
        ("loss", "val"): last_epoch["val_loss"],
        ("trained_documents_total",): 3 * (labeled_count - holdout_count),
        ("checkpoints_total", "saved"): 4,
        ("checkpoints_total", "failed"): 0,
        ("restarts_total", "trainers"): 0,
    } | {
        (f"{score}_ratio", split): metrics[split][score]
        for score in ("accuracy", "macro_f1")
        for split in ("val", "test")
    }
    assert {key: values[key] for key in expected} == expected
    assert 0 < values["worker_time_seconds_total", "compute", "0"] < metrics["seconds"]["total"]
    assert min(values["memory_bytes", "cpu", worker] for worker in ("0", "driver")) > 1e7


def test_nonfinite_loss_can_be_scraped(run_job, endpoint):
    with endpoint.capture_final_scrape() as values:
        status, _, stderr = run_job("train", "--set=train.learning_rate=1e30")
    assert (status, "not finite" in stderr) == (1, True)
    assert (values["state", "failed"], values["state", "running"]) == (1, 0)
    assert math.isnan(values["loss", "train"] + values["loss", "val"])


def test_build_serves_its_stages(run_job, endpoint):
    with endpoint.capture_final_scrape() as values:
        assert run_job("build")[0] == 0
    assert values["state", "finished"] == 1
    for stage in ("Reading", "Counting", "Weighing", "Linking words"):
        assert values["stage_progress_ratio", stage] == 1


def test_job_listens_on_loopback_and_exits_without_a_scrape(run_job, endpoint):
    addresses = []
    endpoint.on_waiting = lambda: addresses.extend(endpoint.list_addresses())
    assert run_job("build", linger_seconds=0.1)[0] == 0
    assert (addresses, endpoint.list_addresses()) == (["127.0.0.1"], [])


def test_signal_ends_the_wait_and_keeps_the_exit_status(run_job, endpoint):
    endpoint.on_waiting = lambda: signal.raise_signal(signal.SIGTERM)
    assert (run_job("build")[0], endpoint.has_waited) == (0, True)


def test_bad_input_does_not_wait(run_job, endpoint):
    assert (run_job("build", "--set=data.text_column=absent")[0], endpoint.has_waited) == (2, False)
    assert endpoint.port


def test_port_in_use_gives_exit_status_2(run_job, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        status, _, stderr = run_job("train", port=port)
    assert (status, f"metrics cannot be served at 127.0.0.1:{port}" in stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_earlier_scrape_does_not_end_the_wait(endpoint):
    late_scrapes = []
    scraper = threading.Timer(0.8, lambda: late_scrapes.append(endpoint.scrape_values()))
    endpoint.on_waiting = scraper.start
    with serve_metrics("127.0.0.1", 0, LONG_LINGER_SECONDS):
        assert endpoint.scrape_values()["state", "running"] == 1
    scraper.join()
    assert late_scrapes[0]["state", "finished"] == 1


def test_restart_and_failed_checkpoint_are_counted_but_are_not_progress(endpoint):
    completed_epoch = events.EpochEvent(1, 0.5, None, None, None, seconds=7)
    with serve_metrics("127.0.0.1", 0, 0):
        before = endpoint.scrape_values()
        events.publish_event(events.CheckpointEvent(is_saved=False, seconds=1))
        events.publish_event(events.RestartEvent("trainers"))
        events.publish_event(events.TrainingStartedEvent("degraph", "exact", 1, [completed_epoch]))
        after = endpoint.scrape_values()
    assert after["checkpoints_total", "failed"] == after["restarts_total", "trainers"] == 1
    assert (after["epoch",], after["epoch_duration_seconds",]) == (1, 7)
    for name in ("last_progress_timestamp_seconds", "last_checkpoint_timestamp_seconds"):
        assert after[name,] == before[name,]


def test_docs_list_every_metric_and_alert(endpoint):
    with serve_metrics("127.0.0.1", 0, 0):
        served = re.findall(rf"^# TYPE {PREFIX}(\w+)", endpoint.request_text(), re.M)
    page = (ROOT / "docs" / "monitoring.md").read_text()
    table = page[page.index("| Name |") :].split("\n\n")[0]
    assert re.findall(r"^\| `(\w+)`", table, re.M) == served
    rules = (ROOT / "deploy" / "prometheus" / "alerts.yaml").read_text()
    assert re.findall(r"`(TextGraph\w+)`", page) == re.findall(r"alert: (\w+)", rules)
