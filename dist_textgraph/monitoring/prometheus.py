"""One Prometheus endpoint for the whole job, in the driver. See docs/monitoring.md."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import psutil
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Info,
    disable_created_metrics,
    start_http_server,
)

from dist_textgraph.errors import InputError, JobInterruptedError
from dist_textgraph.monitoring import events

ROLES = ("trainers", "pool actor", "refresh actor")
STATES = ("running", "finished", "failed")
RESPONSE_TIMEOUT_SECONDS = 10  # for the response to the final scrape

log = logging.getLogger(__name__)


class JobMetrics:
    """The metrics of a job, updated from its events. A labeled series appears once it is set."""

    def __init__(self, registry: CollectorRegistry) -> None:
        shared_options: dict[str, Any] = {"namespace": "dist_textgraph", "registry": registry}
        gauge: Callable[..., Gauge] = partial(Gauge, **shared_options)
        counter: Callable[..., Counter] = partial(Counter, **shared_options)
        self.state = gauge("state", "1 for the current state of the job", ["state"])
        self.run_info = Info("run", "The model, engine and number of workers", **shared_options)
        self.stage = gauge("stage", "1 for the current stage, 0 for earlier ones", ["stage"])
        self.progress = gauge("stage_progress_ratio", "Completed fraction of a stage", ["stage"])
        self.last_progress_time = gauge(
            "last_progress_timestamp_seconds", "Time of the latest progress"
        )
        self.epoch = gauge("epoch", "Number of the last completed epoch")
        self.epoch_seconds = gauge("epoch_duration_seconds", "Duration of the last epoch")
        self.loss = gauge("loss", "Mean loss of the last epoch", ["split"])
        self.scores = {
            score: gauge(
                f"{score}_ratio", "Score of the last epoch, then of the final model", ["split"]
            )
            for score in ("accuracy", "macro_f1")
        }
        self.documents = counter("trained_documents", "Documents trained on, over all epochs")
        self.worker_seconds = counter(
            "worker_time_seconds", "Training time of a worker", ["worker", "phase"]
        )
        self.memory = gauge("memory_bytes", "Memory usage of a process", ["worker", "device"])
        self.bank_version = gauge(
            "bank_version", "Epoch of the encoder that computed the bank", ["model"]
        )
        self.bank_age = gauge(
            "bank_age_seconds", "Time since the bank was last replaced", ["model"]
        )
        self.checkpoints = counter("checkpoints", "Checkpoints attempted", ["outcome"])
        self.last_checkpoint_time = gauge(
            "last_checkpoint_timestamp_seconds", "Time of the last checkpoint, or 0"
        )
        self.checkpoint_seconds = gauge(
            "checkpoint_duration_seconds", "Duration of the last checkpoint"
        )
        self.restarts = counter("restarts", "Restarts after the loss of a process", ["role"])

        self.current_stage = self.model = ""
        self.set_state("running")
        self.last_progress_time.set_to_current_time()
        self.memory.labels("driver", "cpu").set_function(lambda: psutil.Process().memory_info().rss)
        # Prometheus counts the first increase of a counter only if it has scraped the zero.
        for role in ROLES:
            self.restarts.labels(role)
        for outcome in ("saved", "failed"):
            self.checkpoints.labels(outcome)

    def set_state(self, current_state: str) -> None:
        for state in STATES:
            self.state.labels(state).set(state == current_state)

    def handle_event(self, event: events.Event) -> None:
        match event:
            case events.StageProgressEvent(stage, completed_count, total_count):
                self._enter_stage(stage)
                self.progress.labels(stage).set(completed_count / total_count if total_count else 0)
                self.last_progress_time.set_to_current_time()
            case events.TrainingStartedEvent(model, engine, worker_count, history):
                self.run_info.info(
                    {"model": model, "engine": engine or "", "workers": str(worker_count)}
                )
                self.epoch.set(len(history))
                self.epoch_seconds.set(history[-1].seconds if history else 0)
                self.model = model
            case events.EpochEvent():
                self.epoch.set(event.epoch)
                self.epoch_seconds.set(event.seconds)
                self.loss.labels("train").set(event.train_loss)
                if event.val_loss is not None:
                    self.loss.labels("val").set(event.val_loss)
                    for score, gauge in self.scores.items():
                        gauge.labels("val").set(getattr(event, f"val_{score}"))
            case events.WorkerStatsEvent(rank, document_count, phase_seconds, memory_bytes):
                self.documents.inc(document_count)
                for phase, seconds in phase_seconds.items():
                    self.worker_seconds.labels(rank, phase).inc(seconds)
                for device, byte_count in memory_bytes.items():
                    self.memory.labels(rank, device).set(byte_count)
            case events.BankSwitchedEvent(version):
                switch_time = time.monotonic()
                self.bank_version.labels(self.model).set(version)
                self.bank_age.labels(self.model).set_function(
                    lambda: time.monotonic() - switch_time
                )
            case events.CheckpointEvent(is_saved, duration):
                self.checkpoints.labels("saved" if is_saved else "failed").inc()
                if is_saved:
                    self.last_checkpoint_time.set_to_current_time()
                    self.checkpoint_seconds.set(duration)
            case events.RestartEvent(role):
                self.restarts.labels(role).inc()
            case events.RunFinishedEvent(metrics):
                for split in filter(metrics.get, ("val", "test")):
                    for score, gauge in self.scores.items():
                        gauge.labels(split).set(metrics[split][score])
            case str():
                self.last_progress_time.set_to_current_time()

    def _enter_stage(self, stage: str) -> None:
        if self.current_stage and self.current_stage != stage:
            self.stage.labels(self.current_stage).set(0)
        self.stage.labels(stage).set(1)
        self.current_stage = stage


class _ScrapeDetector:
    """A collector with no metrics that detects scrapes. The server uses one thread per scrape."""

    def __init__(self) -> None:
        self.is_waiting = False
        self.threads: SimpleQueue[threading.Thread] = SimpleQueue()

    def collect(self) -> list[Any]:
        if self.is_waiting:
            self.threads.put(threading.current_thread())
        return []

    def wait_for_scrape(self, timeout_seconds: float) -> None:
        """Wait until a scrape that starts after this call is answered, or raise `Empty`."""
        self.is_waiting = True
        log.info("Waiting up to %g s for the final metrics to be scraped", timeout_seconds)
        thread = self.threads.get(timeout=min(timeout_seconds, threading.TIMEOUT_MAX / 2))
        thread.join(RESPONSE_TIMEOUT_SECONDS)


@contextmanager
def serve_metrics(host: str, port: int, linger_seconds: float) -> Iterator[None]:
    """Serve the job's metrics in the block, then wait up to `linger_seconds` for a last scrape."""
    disable_created_metrics()
    registry, scrape_detector = CollectorRegistry(), _ScrapeDetector()
    registry.register(scrape_detector)  # first, so that it is called before any value is read
    metrics = JobMetrics(registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise InputError(f"metrics cannot be served at {host}:{port}: {error}") from error
    log.info("Metrics: http://%s:%d/metrics", host, server.server_port)

    def publish_final_state(state: str) -> None:
        with suppress(Empty, KeyboardInterrupt):  # an interrupt keeps the exit status
            metrics.set_state(state)
            scrape_detector.wait_for_scrape(linger_seconds)

    try:
        with events.register_listener(metrics.handle_event):
            yield
    except (InputError, JobInterruptedError):  # the user is waiting for the exit
        raise
    except Exception:
        publish_final_state("failed")
        raise
    else:
        publish_final_state("finished")
    finally:
        server.shutdown()
        server.server_close()
