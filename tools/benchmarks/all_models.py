"""Time and memory of every model through every interface, on the untuned corpora."""

import json
import os
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import pandas as pd
import psutil

from dist_textgraph.models.registry import MODELS
from tools.benchmarks.context import MINILM, BenchmarkContext
from tools.benchmarks.memory import monitor_peak_memory, read_peak_bytes
from tools.benchmarks.processes import (
    PROJECT_ROOT,
    format_set_flags,
    run_cli,
    run_python,
    submit_training_job,
)
from tools.benchmarks.roofline import measure_sparse_product
from tools.benchmarks.runs import read_metrics
from tools.benchmarks.serving import request_predictions, start_server
from tools.benchmarks.tables import print_header, print_row
from tools.benchmarks.timing import time_call
from tools.benchmarks.untuned_corpora import CORPUS_FACTORIES, write_untuned_corpus

EPOCH_COUNT, PREDICTED_ROW_COUNT, REQUEST_COUNT = 10, 3000, 50
STAGES = ("read", "build", "train", "report")
# The neural models are reduced, so that the whole table takes minutes on 2 cores.
REDUCED_OVERRIDES = {
    "degraph": {"encoder.name": MINILM, "encoder.frozen": True, "encoder.max_tokens": 16},
    "maskgcn": {"syntax.parser": "none", "syntax.max_characters": 32, "train.epochs": 1},
}
CLASSIFIER_PROGRAM = """
import json, sys, time, pandas
from dist_textgraph import TextGraphClassifier
rows = pandas.read_parquet(sys.argv[1])
classifier = TextGraphClassifier(sys.argv[2], settings=json.loads(sys.argv[3]))
texts = rows[["text", "name"] if classifier.model == "poi" else "text"]
start_time = time.perf_counter()
classifier.fit(texts, rows.label.where(rows.split == "train"))
fit_end_time = time.perf_counter()
classifier.predict(texts)
print([fit_end_time - start_time, time.perf_counter() - fit_end_time])
"""


def measure_all(benchmark: BenchmarkContext) -> None:
    measure_commands(benchmark)
    measure_python_and_http(benchmark)
    measure_sparse_product(benchmark)
    hosts_command = [PROJECT_ROOT / "tools" / "hosts.sh", "2"]
    command = [*hosts_command, sys.executable, "-m", "tools.benchmarks", "wide-jobs"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}  # the hosts have no route to the hub
    subprocess.run(command, check=True, cwd=PROJECT_ROOT, env=environment)


def measure_commands(benchmark: BenchmarkContext) -> None:
    """Measure `train` and `predict` as whole processes, including imports."""
    titles = ("`train`, s", "MB", "Peer, s", "MB", "`predict`, s", "MB")
    print_header("Corpus", "Model", *map(str.title, STAGES), *titles)
    directory = benchmark.work_directory
    input_path, output_path = directory / "input.parquet", directory / "output.parquet"
    for corpus_name in CORPUS_FACTORIES:
        data_path = write_untuned_corpus(corpus_name, directory)
        pd.read_parquet(data_path).head(PREDICTED_ROW_COUNT).to_parquet(input_path, index=False)
        for model in MODELS:
            if model == "poi" and corpus_name == "long":  # that corpus has no names
                continue
            run_directory = directory / f"{corpus_name}-{model}"
            training = run_cli("train", *_format_train_flags(model, data_path, run_directory))
            prediction = run_cli(
                "predict", run_directory, "--data", input_path, "--out", output_path
            )
            print_row(
                corpus_name,
                model,
                *_format_stage_seconds(run_directory),
                *(training.seconds, training.peak_mb),
                *_measure_peer(benchmark, model, corpus_name, data_path),
                *(prediction.seconds, prediction.peak_mb),
            )


def measure_python_and_http(benchmark: BenchmarkContext) -> None:
    titles = ("`serve` starts, s", "A document, ms", "1,000 at once, s", "MB")
    print_header("Model", "`fit`, s", "`predict`, s", "MB", *titles)
    data_path = write_untuned_corpus("real", benchmark.work_directory)
    rows = pd.read_parquet(data_path)
    for model in MODELS:
        settings = json.dumps(_get_overrides(model))
        result = run_python("-c", CLASSIFIER_PROGRAM, data_path, model, settings)
        run_directory = benchmark.work_directory / f"http-{model}"
        run_cli("train", *_format_train_flags(model, data_path, run_directory))
        print_row(model, *result.json_output, result.peak_mb, *_measure_server(run_directory, rows))


def measure_ray_jobs(benchmark: BenchmarkContext) -> None:
    """Needs two hosts."""
    print_header("Model", "`ray job submit`, s", *map(str.title, STAGES), "A worker, MB")
    data_path = write_untuned_corpus("real", benchmark.work_directory)
    execution_flags = format_set_flags({"execution.workers": 2, "execution.threads": 1})
    for model in MODELS:
        run_directory = benchmark.work_directory / f"job-{model}"
        flags = _format_train_flags(model, data_path, run_directory)
        with monitor_peak_memory(psutil.process_iter) as peak_bytes:
            seconds = time_call(submit_training_job, *flags, *execution_flags, "--quiet")
        worker_mb = round(peak_bytes["worker"] / 2**20)
        print_row(model, seconds, *_format_stage_seconds(run_directory), worker_mb)


def _get_overrides(model: str) -> dict[str, object]:
    """Only `poi` reads the name column, so that the other models get the peers' input."""
    overrides = {"model.name": model, "model.baseline": False, "graph.name_edges": model == "poi"}
    if model != "linear":
        overrides |= {"train.epochs": EPOCH_COUNT, "train.patience": EPOCH_COUNT}
    return overrides | REDUCED_OVERRIDES.get(model, {})


def _format_train_flags(model: str, data_path: Path, run_directory: Path) -> list[object]:
    return [*format_set_flags(_get_overrides(model)), "--data", data_path, "--out", run_directory]


def _format_stage_seconds(run_directory: Path) -> list[str]:
    seconds = read_metrics(run_directory)["seconds"]
    return [f"{seconds[stage]:.2f}" for stage in STAGES]


def _measure_peer(
    benchmark: BenchmarkContext, model: str, corpus_name: str, data_path: Path
) -> tuple[object, object]:
    """Return the peer's seconds and peak megabytes, or empty cells if there is no peer."""
    is_chinese = corpus_name == "chinese"
    if model == "linear":
        arguments = ["svm", data_path, *(["--chinese"] if is_chinese else [])]
    elif model == "textgcn" and not is_chinese:  # the torch peer has no word segmenter
        arguments = ["train", data_path, "--impl", "torch", "--epochs", EPOCH_COUNT]
    else:
        return "", ""
    result = run_python(benchmark.peers_script, *arguments)
    return result.seconds, result.peak_mb


def _measure_server(run_directory: Path, rows: pd.DataFrame) -> tuple[float, float, float, int]:
    """Return start-up seconds, milliseconds for one row, seconds for 1,000 rows, and peak MB."""
    start_time = time.perf_counter()
    with start_server(run_directory) as server:
        startup_seconds = time.perf_counter() - start_time
        connection = HTTPConnection(server.address)

        def time_request(batch: pd.DataFrame) -> float:
            body = {"texts": list(batch.text), "names": list(batch.name)}
            result = request_predictions(connection, body)
            if not result.is_ok:
                raise RuntimeError(
                    f"serving {run_directory}: a request of {len(batch)} rows failed"
                )
            return result.latency_ms

        row_ms = median(time_request(rows[index : index + 1]) for index in range(REQUEST_COUNT))
        batch_seconds = time_request(rows[:1000]) / 1000
        return startup_seconds, row_ms, batch_seconds, round(read_peak_bytes(server.pid) / 2**20)
