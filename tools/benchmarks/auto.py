"""`auto` and the peer SVM, with the same labels and the same defaults for every corpus."""

from collections.abc import Callable, Iterator
from statistics import mean
from typing import NamedTuple

import pandas as pd

from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.predict import evaluate_model
from dist_textgraph.pipeline.train import train_model
from tools.benchmarks.context import CHINESE_CORPORA, BenchmarkContext
from tools.benchmarks.processes import run_cli
from tools.benchmarks.runs import read_metrics
from tools.benchmarks.tables import format_percent, print_header, print_row

TEXT_CORPORA = ("mr", "r8", "r52", "ohsumed", *CHINESE_CORPORA)
LABELS_PER_CLASS = 20


class SeedResult(NamedTuple):
    accuracy: float
    calibration_error: float


Comparison = tuple[list[SeedResult], list[float]]
"""`auto`'s results and the SVM's accuracies on one corpus."""


def measure_transductive_accuracy(benchmark: BenchmarkContext) -> None:
    """Score `auto` with the test rows in the graph."""

    def compare_models(name: str, frame: pd.DataFrame) -> Comparison:
        runs = (_train_auto(benchmark, name, frame, seed) for seed in range(benchmark.seed_count))
        return [_get_test_result(run) for _, run in runs], [_score_svm(benchmark, name, frame)]

    _print_comparisons(benchmark, compare_models)


def measure_inductive_accuracy(benchmark: BenchmarkContext) -> None:
    """Score `auto` on test rows that are not in the graph."""

    def compare_models(name: str, frame: pd.DataFrame) -> Comparison:
        results, is_test = [], frame.split == "test"
        test_path = _write_corpus(benchmark, f"{name}-test", frame[is_test])
        for seed in range(benchmark.seed_count):
            run_directory, _ = _train_auto(benchmark, f"{name}-train", frame[~is_test], seed)
            scores = evaluate_model(run_directory, {"data.path": test_path})
            results.append(SeedResult(scores["accuracy"], scores["calibration_error"]))
        return results, [_score_svm(benchmark, name, frame)]

    _print_comparisons(benchmark, compare_models)


def measure_few_shot_accuracy(benchmark: BenchmarkContext) -> None:
    """Score `auto` with `LABELS_PER_CLASS` labels, which include the validation rows."""

    def compare_models(name: str, frame: pd.DataFrame) -> Comparison:
        results, svm_accuracies = [], []
        for seed in range(benchmark.seed_count):
            few_shot_frame = _subsample_labels(frame, seed)
            _, run = _train_auto(benchmark, f"{name}-few", few_shot_frame, seed)
            results.append(_get_test_result(run))
            svm_accuracies.append(_score_svm(benchmark, name, few_shot_frame))
        return results, svm_accuracies

    _print_comparisons(benchmark, compare_models)


def measure_job_time(benchmark: BenchmarkContext) -> None:
    """Time `train` at seed 0, excluding imports. TextGCN's time includes its linear baseline."""
    print_header("Corpus", "auto, s", "textgcn, s", "Ratio")
    for name, frame in _read_corpora(benchmark):
        data_path, seconds = _write_corpus(benchmark, name, frame), []
        run_directory = benchmark.work_directory / f"{name}-timed"
        for model in ("auto", "textgcn"):
            flags = ("--data", data_path, "--model", model, "--out", run_directory)
            run_cli("train", *flags, "--overwrite")
            seconds.append(read_metrics(run_directory)["seconds"]["total"])
        print_row(name, *seconds, seconds[0] / seconds[1])


def _print_comparisons(
    benchmark: BenchmarkContext, compare_models: Callable[[str, pd.DataFrame], Comparison]
) -> None:
    print_header("Corpus", "auto", "SVM", "Gain", "Calibration error")
    gains = []
    for name, frame in _read_corpora(benchmark):
        results, svm_accuracies = compare_models(name, frame)
        accuracies, calibration_errors = zip(*results, strict=True)
        gains.append(100 * (mean(accuracies) - mean(svm_accuracies)))
        percentages = map(format_percent, (accuracies, svm_accuracies))
        print_row(name, *percentages, f"{gains[-1]:+.2f}", f"{mean(calibration_errors):.3f}")
    print_row("Mean", "", "", f"{mean(gains):+.2f}", "")


def _read_corpora(benchmark: BenchmarkContext) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in TEXT_CORPORA:
        yield name, pd.read_parquet(benchmark.get_corpus_path(name))
    overrides = benchmark.get_places_overrides()
    places = pd.read_parquet(overrides["data.path"])
    reviews = pd.read_parquet(overrides["data.reviews_path"])
    texts = places.id.map(reviews.groupby("place_id").text.agg(" ".join)).fillna("")
    yield "places", places[["id", "name", "label", "split"]].assign(text=texts)


def _subsample_labels(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Keep the test labels and `LABELS_PER_CLASS` others, sampled as the peers sample them."""
    is_test = frame.split == "test"
    shuffled_rows = frame[~is_test].sample(frac=1, random_state=seed)
    is_sampled = frame.index.isin(shuffled_rows.groupby("label").head(LABELS_PER_CLASS).index)
    labels = frame.label.where(is_test | is_sampled)
    return frame.assign(label=labels, split=frame.split.where(is_test))


def _write_corpus(benchmark: BenchmarkContext, name: str, frame: pd.DataFrame) -> str:
    path = benchmark.work_directory / f"{name}.parquet"
    frame.to_parquet(path, index=False)
    return str(path)


def _train_auto(
    benchmark: BenchmarkContext, name: str, frame: pd.DataFrame, seed: int
) -> tuple[str, RunMetrics]:
    """Return the run's directory and metrics. Seeds with the same rows share one graph."""
    data_path = _write_corpus(benchmark, name, frame)
    graph = build_graph({"data.path": data_path}, str(benchmark.work_directory / name))
    run_directory = str(benchmark.work_directory / f"{name}-{seed}")
    overrides = {"graph.path": str(graph.directory), "train.seed": seed}
    return run_directory, train_model(overrides, run_directory)


def _get_test_result(run: RunMetrics) -> SeedResult:
    return SeedResult(run["test"]["accuracy"], run["calibration_error"])


def _score_svm(benchmark: BenchmarkContext, name: str, frame: pd.DataFrame) -> float:
    if "name" in frame:
        frame = frame.assign(text=frame["name"] + " " + frame.text)
    return benchmark.peers_module.svm(frame, chinese=name in CHINESE_CORPORA)["accuracy"]
