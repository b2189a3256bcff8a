"""DeGraph-Net's test scores."""

from dataclasses import replace
from typing import Any

from dist_textgraph.models.registry import MODELS
from dist_textgraph.training.loop import run_training_loop
from tools.benchmarks.context import MINILM, BenchmarkContext, read_named_config
from tools.benchmarks.processes import format_set_flags, submit_training_job
from tools.benchmarks.runs import (
    SUMMARY_TITLES,
    format_test_accuracy,
    read_metrics,
    summarize_runs,
    train_seeds,
)
from tools.benchmarks.tables import format_percent, print_header, print_row
from tools.benchmarks.training_context import compute_test_accuracy, create_local_context

ROBERTA = "FacebookAI/roberta-base"


def get_mr_overrides(benchmark: BenchmarkContext, encoder_name: str = MINILM) -> dict[str, Any]:
    inputs = {"data.path": str(benchmark.get_corpus_path("mr")), "encoder.name": encoder_name}
    return read_named_config("degraph-mr") | inputs


def measure_fine_tuned_accuracy(benchmark: BenchmarkContext) -> None:
    print_header("Lambda", *SUMMARY_TITLES, "Each seed")
    for graph_weight in (0.6, 0):
        overrides = get_mr_overrides(benchmark) | {"model.graph_weight": graph_weight}
        runs = train_seeds(benchmark, overrides, f"mr-{graph_weight}")
        print_row(graph_weight, *summarize_runs(runs), ", ".join(map(format_test_accuracy, runs)))


def measure_roberta_accuracy(benchmark: BenchmarkContext) -> None:
    """Train one warm-up epoch and one joint epoch, and score the model and each branch."""
    print_header("Model", "Accuracy", "Macro-F1")
    overrides = get_mr_overrides(benchmark, ROBERTA) | {"train.epochs": 2}
    (run,) = train_seeds(replace(benchmark, seed_count=1), overrides, "roberta")
    branches = {key: run[key] for key in ("warmed_up_encoder", "encoder_branch", "graph_branch")}
    for name, scores in ({"degraph": run} | branches).items():
        print_row(
            name, *(format_percent([scores["test"][key]]) for key in ("accuracy", "macro_f1"))
        )


def measure_frozen_accuracy(benchmark: BenchmarkContext) -> None:
    graph_weights, seeds = (0, 0.6, 1), range(benchmark.seed_count)
    print_header("Corpus", *(f"Lambda {graph_weight}" for graph_weight in graph_weights))
    for name in ("ohsumed", "r52"):
        cells = (
            format_percent(_score_frozen_model(benchmark, name, weight, seed) for seed in seeds)
            for weight in graph_weights
        )
        print_row(name, *cells)


def _score_frozen_model(
    benchmark: BenchmarkContext, corpus_name: str, graph_weight: float, seed: int
) -> float:
    """Return the test accuracy. All calls for a corpus reuse the first call's memory bank."""
    overrides = read_named_config("degraph-frozen") | {
        "data.path": str(benchmark.get_corpus_path(corpus_name)),
        "model.graph_weight": graph_weight,
        "train.seed": seed,
    }
    context = create_local_context(benchmark, corpus_name, overrides)
    with MODELS["degraph"].open_learner(context) as learner:
        run_training_loop(learner, context)
        return compute_test_accuracy(learner, context)


def measure_two_hosts(benchmark: BenchmarkContext) -> None:
    """Needs two hosts. Compare with `degraph-mr` at seed 0, which has one worker."""
    print_header("Refresh", "Accuracy", "Seconds")
    overrides = get_mr_overrides(benchmark) | {
        "execution.workers": 2,
        "execution.threads": 1,
        "train.engine": "sampled",
        "refresh.actors": 1,
    }
    for mode in ("overlapped", "before"):
        run_directory = benchmark.work_directory / mode
        flags = format_set_flags(overrides | {"refresh.mode": mode})
        submit_training_job(*flags, "--out", run_directory)
        run = read_metrics(run_directory)
        print_row(mode, format_test_accuracy(run), round(run["seconds"]["total"]))
