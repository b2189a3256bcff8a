"""The latency of `serve`."""

import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import chain
from statistics import median, quantiles
from typing import NamedTuple

from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.runs import train_default_model
from tools.benchmarks.tables import print_header, print_row

LOAD_SECONDS_BY_CLIENT_COUNT = {1: 5, 32: 60}


class Server(NamedTuple):
    address: str
    pid: int


class RequestResult(NamedTuple):
    is_ok: bool
    latency_ms: float


@contextmanager
def start_server(run_directory: object) -> Iterator[Server]:
    """Serve a run on a free loopback port for the duration of the block."""
    command = [sys.executable, "-m", "dist_textgraph", "serve", str(run_directory), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(re.search(r"//(.+?)/", process.stdout.readline())[1], process.pid)
        finally:
            process.terminate()


def request_predictions(connection: HTTPConnection, body: object) -> RequestResult:
    """POST `body` to /predict. A connection error counts as a failed request."""
    start_time, is_ok = time.perf_counter(), False
    with suppress(OSError):
        content = json.dumps(body).encode()
        connection.request("POST", "/predict", content, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            is_ok = bool(response.read()) and response.status == HTTPStatus.OK
    return RequestResult(is_ok, 1000 * (time.perf_counter() - start_time))


def measure_latency(benchmark: BenchmarkContext) -> None:
    """Send one R8 document per request over persistent connections."""
    print_header("Clients", "Requests", "Errors", "Median, ms", "99th percentile, ms")
    run_directory, texts = train_default_model(benchmark, "r8")
    with start_server(run_directory) as server:

        def run_client(seed: int, seconds: float) -> list[RequestResult]:
            connection, rng, results = HTTPConnection(server.address), random.Random(seed), []
            deadline = time.perf_counter() + seconds
            while time.perf_counter() < deadline:
                results.append(request_predictions(connection, {"texts": [rng.choice(texts)]}))
            return results

        for client_count, seconds in LOAD_SECONDS_BY_CLIENT_COUNT.items():
            with ThreadPoolExecutor(client_count) as pool:
                results = pool.map(run_client, range(client_count), [seconds] * client_count)
            successes, latencies = zip(*chain.from_iterable(results), strict=True)
            percentiles = median(latencies), quantiles(latencies, n=100)[-1]
            print_row(client_count, len(latencies), successes.count(False), *percentiles)
