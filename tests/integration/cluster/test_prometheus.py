"""A real Prometheus scrapes jobs of two workers, and answers every query in `deploy/`."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml

from dist_textgraph.cli import main
from dist_textgraph.monitoring.events import EpochEvent, RunFinishedEvent, register_listener
from tests.support.corpora import SMALL_MASKGCN_OVERRIDES, generate_labeled_tickets, write_parquet
from tests.support.encoders import get_degraph_overrides
from tests.support.hosts import PROJECT_ROOT
from tests.support.kubernetes import find_program

pytestmark = pytest.mark.cluster

# The first host has a separate network namespace, so these ports are free.
PROMETHEUS_PORT, METRICS_PORTS = 9090, {"degraph": 9464, "maskgcn": 9465}
TIMEOUT_SECONDS = 600
ALERTS = PROJECT_ROOT / "deploy" / "prometheus" / "alerts.yaml"
DASHBOARD = json.loads((PROJECT_ROOT / "deploy" / "grafana" / "dashboard.json").read_text())
PANELS = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
RULES = {
    rule["alert"]: rule["expr"]
    for group in yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]
}


def run_promtool(*arguments, **options):
    command = [find_program("promtool"), *arguments]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr


def get_instance(model):
    return f"127.0.0.1:{METRICS_PORTS[model]}"


def request_text(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def wait_for_scrape(model):
    start_time, deadline = time.time(), time.monotonic() + TIMEOUT_SECONDS
    query = f'timestamp(dist_textgraph_epoch{{instance="{get_instance(model)}"}}) > {start_time}'
    path = f"/api/v1/query?{urlencode({'query': query})}"
    while not json.loads(request_text(PROMETHEUS_PORT, path))["data"]["result"]:
        assert time.monotonic() < deadline, "Prometheus does not scrape the job"
        time.sleep(0.2)


def run_job(model, arguments, exposition):
    """Run a job that pauses for scrapes, as it could otherwise finish between two of them."""

    def pause_for_scrape(event):
        if isinstance(event, RunFinishedEvent) or (
            isinstance(event, EpochEvent) and event.epoch == 1
        ):
            wait_for_scrape(model)
            with open(exposition, "w") as file:
                file.write(request_text(METRICS_PORTS[model], "/metrics"))

    with register_listener(pause_for_scrape):
        sys.exit(main(arguments))


class Prometheus:
    def __init__(self, hosts, directory):
        self.hosts, self.directory, self.start_time = hosts, directory, time.time()

    def call_api(self, path, **parameters):
        """Return the API's response, or None. Only a process on the first host can reach it."""
        code = (
            "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', int(sys.argv[1]));"
            "c.request('GET', sys.argv[2]); print(c.getresponse().read().decode())"
        )
        url = f"/api/v1/{path}?{urlencode(parameters)}"
        text = self.hosts.run_command(sys.executable, "-S", "-c", code, PROMETHEUS_PORT, url).stdout
        return json.loads(text) if text.startswith("{") else None

    def query_series(self, query):
        """Return the labels and values of each series since the server started."""
        span = {"start": self.start_time, "end": time.time(), "step": 0.5}
        response = self.call_api("query_range", query=query, **span)
        assert response["status"] == "success", (query, response)
        return [
            (result["metric"], [float(value) for _, value in result["values"]])
            for result in response["data"]["result"]
        ]

    def find_instances_with_data(self, query):
        """Return the instances for which `query` has a finite value."""
        results = self.query_series(query)
        return {labels["instance"] for labels, values in results if any(map(math.isfinite, values))}

    def get_last_values(self, name, model, *labels):
        results = self.query_series(f'dist_textgraph_{name}{{instance="{get_instance(model)}"}}')
        return {
            tuple(series_labels[label] for label in labels): values[-1]
            for series_labels, values in results
        }

    def wait_until(self, condition, message):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, message
            time.sleep(0.5)


@pytest.fixture(scope="module")
def server(hosts, tmp_path_factory):
    command, directory = find_program("prometheus"), tmp_path_factory.mktemp("prometheus")
    targets = [{"targets": list(map(get_instance, METRICS_PORTS))}]
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "dist-textgraph", "static_configs": targets}],
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    with (directory / "log").open("w") as log:
        process = hosts.start_process(
            command,
            f"--config.file={directory / 'config.yaml'}",
            f"--storage.tsdb.path={directory / 'tsdb'}",
            f"--web.listen-address=127.0.0.1:{PROMETHEUS_PORT}",
            stdout=log,
            stderr=log,
        )
    server = Prometheus(hosts, directory)
    try:
        server.wait_until(
            lambda: process.poll() is not None or server.call_api("rules"), "no answer"
        )
        assert process.poll() is None, (directory / "log").read_text()
        yield server
    finally:
        kill_process_group(process)


def kill_process_group(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.fixture(scope="module")
def prometheus(server, hosts, deberta):
    """The server, after it has scraped both jobs to completion."""
    data = write_parquet(server.directory / "data.parquet", generate_labeled_tickets(90))
    sampled = {"train.engine": "sampled", "encoder.warmup_epochs": 1, "refresh.actors": 0}
    models = {
        "degraph": get_degraph_overrides(deberta) | sampled,
        "maskgcn": SMALL_MASKGCN_OVERRIDES,
    }
    common = {
        "data.path": data,
        "train.epochs": 3,
        "execution.workers": 2,
        "execution.device": "cpu",
        "execution.threads": 1,
        "execution.checkpoint_seconds": 1e-9,
        "execution.metrics_linger_seconds": TIMEOUT_SECONDS,
        "model.baseline": False,
    }
    for model, overrides in models.items():
        run, port = server.directory / model, f"--metrics-port={METRICS_PORTS[model]}"
        settings = [f"--set={key}={value}" for key, value in (overrides | common).items()]
        arguments = ["train", f"--out={run}", port, *settings]
        job = hosts.start_function(run_job, model, arguments, f"{run}.prom")
        try:
            output = "".join(job.communicate(timeout=TIMEOUT_SECONDS))
        finally:
            kill_process_group(job)
        assert job.returncode == 0, output
    finished = 'dist_textgraph_state{state="finished"} == 1'
    server.wait_until(
        lambda: len(server.find_instances_with_data(finished)) == len(METRICS_PORTS),
        "no final values",
    )
    return server


def get_expected_instances(query):
    return set(map(get_instance, ["degraph"] if "_bank_" in query else METRICS_PORTS))


def test_rules_are_valid_and_pass_their_unit_tests():
    run_promtool("check", "rules", ALERTS)
    run_promtool("test", "rules", ALERTS.with_suffix(".test.yaml"))


@pytest.mark.parametrize("model", METRICS_PORTS)
def test_metrics_follow_prometheus_conventions(prometheus, model):
    exposition = (prometheus.directory / f"{model}.prom").read_text()
    assert "dist_textgraph_worker_time_seconds_total{" in exposition
    run_promtool("check", "metrics", input=exposition)


def test_dashboard_queries_return_data(prometheus):
    variables = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
    metric = re.fullmatch(r"label_values\((\w+), instance\)", variables["instance"]["query"])[1]
    instances = prometheus.find_instances_with_data(metric)
    assert instances == set(map(get_instance, METRICS_PORTS))
    for panel in PANELS:
        assert "$instance" in panel
        query = panel.replace("$instance", "|".join(instances)).replace("$__rate_interval", "10m")
        assert prometheus.find_instances_with_data(query) == get_expected_instances(query), query


@pytest.mark.parametrize("alert", RULES)
def test_alert_expression_has_data_for_healthy_jobs(prometheus, alert):
    expression, threshold = RULES[alert].strip().rsplit("\n", 1)
    assert re.fullmatch(r"(>|>=|!=) [\d.]+", threshold)
    assert prometheus.find_instances_with_data(expression) == get_expected_instances(expression)


def test_no_alert_fires(prometheus):
    (group,) = prometheus.call_api("rules")["data"]["groups"]
    assert {rule["name"]: rule["health"] for rule in group["rules"]} == dict.fromkeys(RULES, "ok")
    assert not prometheus.query_series('ALERTS{alertstate="firing"}')


@pytest.mark.parametrize(
    ("model", "extra_phases"),
    [("degraph", {"sampling", "fetching", "refresh"}), ("maskgcn", set())],
)
def test_each_worker_has_time_in_the_phases_of_its_model(prometheus, model, extra_phases):
    seconds = prometheus.get_last_values("worker_time_seconds_total", model, "worker", "phase")
    phases = {"compute", "synchronisation", "checkpoint"} | extra_phases
    assert {key for key, value in seconds.items() if value > 0} == {
        (worker, phase) for worker in "01" for phase in phases
    }
    assert set(prometheus.get_last_values("memory_bytes", model, "worker")) == {
        ("0",),
        ("1",),
        ("driver",),
    }


@pytest.mark.parametrize("model", METRICS_PORTS)
def test_final_scores_are_scraped(prometheus, model):
    metrics = json.loads((prometheus.directory / model / "metrics.json").read_text())
    assert prometheus.get_last_values("epoch", model) == {(): metrics["epochs"]}
    for score in ("accuracy", "macro_f1"):
        expected = {(split,): metrics[split][score] for split in ("val", "test")}
        assert prometheus.get_last_values(f"{score}_ratio", model, "split") == expected
