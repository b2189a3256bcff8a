"""MaskGCN's scores, ablations and speed, with spaCy's parser and pretrained character vectors."""

from statistics import mean
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dist_textgraph.models.maskgcn.learner import MaskGCNLearner
from dist_textgraph.models.maskgcn.sentence_batch import SentenceBatch
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.training.context import TrainingContext
from tools.benchmarks.context import CHINESE_CORPORA, BenchmarkContext, read_named_config
from tools.benchmarks.direct_maskgcn import DirectMaskGCN
from tools.benchmarks.processes import format_set_flags, run_cli, submit_training_job
from tools.benchmarks.runs import (
    SUMMARY_TITLES,
    format_test_accuracy,
    read_epoch_seconds,
    read_metrics,
    summarize_runs,
    train_seeds,
)
from tools.benchmarks.tables import format_percent, print_header, print_row
from tools.benchmarks.timing import time_call
from tools.benchmarks.training_context import create_local_context

PADDED_LENGTH, PEER_BATCH_COUNT = 32, 30
SCORE_TITLES = ("Corpus", "Model", "Validation", *SUMMARY_TITLES, "MAD")
ABLATIONS = {
    "No masks": {"model.masked_graphs": 0},
    "No character graph": {"model.graphs": "words,arcs"},
    "No word graph": {"model.graphs": "characters,arcs"},
    "No arcs": {"model.graphs": "characters,words"},
    "The BiLSTM alone": {"model.graphs": ""},
}


def measure_accuracy(benchmark: BenchmarkContext) -> None:
    print_header(*SCORE_TITLES)
    for name in CHINESE_CORPORA:
        _print_scores(benchmark, name, "MaskGCN", _prepare_corpus(benchmark, name))


def measure_ablations(benchmark: BenchmarkContext) -> None:
    print_header(*SCORE_TITLES)
    for name, variants in {"thucnews": list(ABLATIONS), "toutiao": ["No masks"]}.items():
        overrides = _prepare_corpus(benchmark, name)
        for variant in variants:
            _print_scores(benchmark, name, variant, overrides | ABLATIONS[variant])


def measure_epoch(benchmark: BenchmarkContext) -> None:
    """Compare the training throughput of one epoch with `DirectMaskGCN`'s."""
    print_header("Ours, documents a second", "Direct", "Ratio")
    context = create_local_context(benchmark, "epoch", _prepare_corpus(benchmark, "thucnews"))
    learner = MaskGCNLearner(context)
    learner.step_runner.train_step(learner.local_rows[:8], 0, 8)  # loads the kernels
    throughput = context.labels.train.global_row_count / time_call(learner.train_epoch, 1)
    peer_throughput = _measure_peer_throughput(learner, context)
    print_row(round(throughput), round(peer_throughput), throughput / peer_throughput)


def measure_workers(benchmark: BenchmarkContext) -> None:
    """Time an epoch and its validation on one and on two single-threaded workers."""
    print_header("Batch", "One worker, s", "Two workers, s", "Speed-up")
    overrides = _prepare_corpus(benchmark, "thucnews") | {"execution.threads": 1, "train.epochs": 1}
    for batch_size in (128, 256):
        seconds = []
        for world_size in (1, 2):
            run_directory = benchmark.work_directory / f"run-{batch_size}-{world_size}"
            flags = format_set_flags(overrides | {"train.batch_size": batch_size})
            run_cli("train", *flags, "--workers", world_size, "--out", run_directory)
            seconds.append(read_epoch_seconds(run_directory))
        print_row(batch_size, *seconds, seconds[0] / seconds[1])


def measure_two_hosts(benchmark: BenchmarkContext) -> None:
    """Needs two hosts. Compare with `maskgcn` at seed 0, which has one worker."""
    print_header("Accuracy", "Epochs", "Seconds to build", "Seconds to train")
    overrides = {
        "model.name": "maskgcn",
        "data.path": benchmark.get_corpus_path("thucnews"),
        "syntax.parser": "spacy",
        "table.vectors_path": benchmark.get_corpus_path("zh_char_vectors"),
        "execution.workers": 2,
        "execution.threads": 1,
    }
    run_directory = benchmark.work_directory / "run"
    submit_training_job(*format_set_flags(overrides), "--out", run_directory)
    run = read_metrics(run_directory)
    seconds = (round(run["seconds"][stage]) for stage in ("build", "train"))
    print_row(format_test_accuracy(run), run["epochs"], *seconds)


def _prepare_corpus(benchmark: BenchmarkContext, name: str) -> dict[str, Any]:
    """Parse a corpus into a stored graph once, and return the paper's settings for it."""
    overrides = read_named_config(f"maskgcn-{name}") | {
        "syntax.parser": "spacy",
        "table.vectors_path": str(benchmark.get_corpus_path("zh_char_vectors")),
        "model.baseline": False,
    }
    data_path = str(benchmark.get_corpus_path(name))
    graph = build_graph(overrides | {"data.path": data_path}, str(benchmark.work_directory / name))
    return overrides | {"graph.path": str(graph.directory)}


def _print_scores(
    benchmark: BenchmarkContext, corpus_name: str, variant: str, overrides: dict[str, Any]
) -> None:
    runs = train_seeds(benchmark, overrides, f"{corpus_name}-{variant}")
    mad = (f"{layer} {mean(run['mad'][layer] for run in runs):.2f}" for layer in runs[0]["mad"])
    val_accuracy = format_percent(run["val"]["accuracy"] for run in runs)
    print_row(corpus_name, variant, val_accuracy, *summarize_runs(runs), ", ".join(mad))


def _measure_peer_throughput(learner: MaskGCNLearner, context: TrainingContext) -> float:
    """Return documents per second. All batches have one shape, so `PEER_BATCH_COUNT` are timed."""
    table = learner.network.table.weight.detach()
    peer = DirectMaskGCN(context.model, table, len(context.labels.classes))
    optimizer = torch.optim.Adam(peer.parameters(), fused=True)

    def run_step(sentences: SentenceBatch, targets: Tensor) -> None:
        optimizer.zero_grad()
        cross_entropy(peer(sentences), targets).backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), 1)
        optimizer.step()

    seconds_per_row = []
    for batch in learner.batch_sampler.get_batches(1)[: PEER_BATCH_COUNT + 1]:
        rows = learner.local_rows.take(batch.indices)
        targets = context.communicator.to_tensor(rows["target"])
        seconds_per_row.append(time_call(run_step, _pad_to_fixed_length(rows), targets) / len(rows))
    return 1 / mean(seconds_per_row[1:])  # the first batch is a warm-up


def _pad_to_fixed_length(rows: pa.RecordBatch) -> SentenceBatch:
    return SentenceBatch.from_encoded(rows, "cpu", lambda length: max(length, PADDED_LENGTH))
