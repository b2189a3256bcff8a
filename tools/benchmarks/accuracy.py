"""Test scores of TextGCN and the linear model."""

from statistics import median

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_textgraph.corpus.shards import rebatch_by_size
from dist_textgraph.inference.predictor import Predictor
from dist_textgraph.pipeline.predict import evaluate_model
from dist_textgraph.pipeline.train import train_model
from dist_textgraph.storage.path import StoragePath
from tools.benchmarks.context import CHINESE_CORPORA, BenchmarkContext
from tools.benchmarks.processes import run_python
from tools.benchmarks.runs import SUMMARY_TITLES, format_test_accuracy, summarize_runs, train_seeds
from tools.benchmarks.tables import format_percent, print_header, print_row
from tools.benchmarks.timing import time_call


def measure_transductive_accuracy(benchmark: BenchmarkContext) -> None:
    """Score TextGCN with the test rows in the graph."""
    print_header("Corpus", *SUMMARY_TITLES)
    for name in ("r8", "r52", "ohsumed", "mr"):
        runs = train_seeds(benchmark, benchmark.get_textgcn_overrides(name), name)
        print_row(name, *summarize_runs(runs))


def measure_inductive_accuracy(benchmark: BenchmarkContext) -> None:
    """Score TextGCN on test rows that are not in the graph."""
    print_header("Corpus", "Accuracy", "Macro-F1", "Documents a second")
    directory = benchmark.work_directory
    train_path, test_path = directory / "train.parquet", directory / "test.parquet"
    is_test = pc.field("split") == "test"
    for name in ("r8", "ohsumed", "mr"):
        table = pq.read_table(benchmark.get_corpus_path(name))
        pq.write_table(table.filter(~is_test), train_path)
        pq.write_table(table.filter(is_test), test_path)
        overrides = benchmark.get_textgcn_overrides(name) | {"data.path": str(train_path)}
        train_seeds(benchmark, overrides, name)
        results = [
            evaluate_model(str(directory / f"{name}-{seed}"), {"data.path": str(test_path)})
            for seed in range(benchmark.seed_count)
        ]
        predictor = Predictor(StoragePath.from_url(directory / f"{name}-0" / "model"))
        print_row(
            name,
            format_percent(scores["accuracy"] for scores in results),
            format_percent(scores["macro_f1"] for scores in results),
            f"{_measure_throughput(predictor, table.filter(is_test)):,.0f}",
        )


def _measure_throughput(predictor: Predictor, table: pa.Table) -> float:
    """Return the documents predicted per second, as the median of five passes."""
    rows = table.select(["id", "text"]).cast(pa.schema({"id": pa.string(), "text": pa.string()}))

    def predict_rows() -> None:
        for batch in rebatch_by_size(rows.to_batches()):
            predictor.predict(batch)

    return len(rows) / median(time_call(predict_rows) for _ in range(5))


def measure_linear_accuracy(benchmark: BenchmarkContext) -> None:
    """Compare with LinearSVC at one seed, which suffices because both fit all non-test rows."""
    print_header("Corpus", "Ours", "LinearSVC", "Ours, s", "LinearSVC, s")
    for name in ("r8", "r52", "ohsumed", "mr", *CHINESE_CORPORA, "large"):
        data_path = benchmark.get_corpus_path(name)
        language_flags = ["--chinese"] if name in CHINESE_CORPORA else []
        peer = run_python(benchmark.peers_script, "svm", data_path, *language_flags).json_output
        overrides = {"data.path": str(data_path), "model.name": "linear"}
        run = train_model(overrides, str(benchmark.work_directory / name))
        accuracies = format_test_accuracy(run), format_percent([peer["accuracy"]])
        print_row(name, *accuracies, run["seconds"]["total"], peer["total_s"])
