"""DeGraph-Net's speed: an epoch against BertGCN's, and the graph branch's cost per step."""

from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from dist_textgraph.models.degraph.learner import DeGraphLearner
from dist_textgraph.models.degraph.schedule import DEFAULT_BATCH_SIZE
from dist_textgraph.models.degraph.step_runner import DeGraphStepRunner
from dist_textgraph.models.encoder.refresh import BankRefresher
from dist_textgraph.training.batch_sampler import Batch
from dist_textgraph.training.context import TrainingContext
from tools.benchmarks.bertgcn import BertGCN
from tools.benchmarks.context import MINILM, BenchmarkContext
from tools.benchmarks.degraph import get_mr_overrides
from tools.benchmarks.tables import print_header, print_row
from tools.benchmarks.timing import time_call
from tools.benchmarks.training_context import create_local_context

PEER_BATCH_COUNT, TIMED_STEP_COUNT, COPY_COUNT = 10, 30, 10


def measure_epoch(benchmark: BenchmarkContext) -> None:
    """Time a joint epoch with its refresh and validation."""
    print_header("Ours, s", "BertGCN's steps, s", "BertGCN's refresh, s", "Ratio")
    context = create_local_context(benchmark, "mr", get_mr_overrides(benchmark))
    learner = _create_learner(context)
    learner.trained_epoch_count = learner.warmup_epochs
    seconds = time_call(learner.train_epoch, learner.warmup_epochs + 1)
    seconds += time_call(learner.compute_logits, context.labels.val.rows)
    peer_seconds = _estimate_peer_seconds(context)
    print_row(round(seconds), *map(round, peer_seconds), sum(peer_seconds) / seconds)


def _estimate_peer_seconds(context: TrainingContext) -> tuple[float, float]:
    """Return the seconds of BertGCN's steps and of its refresh in one epoch.

    All batches have one shape, so `PEER_BATCH_COUNT` are timed, after one warm-up batch.
    """
    train, partition = context.labels.train, context.partition
    peer = BertGCN(partition, len(context.labels.classes), MINILM)
    batches = torch.arange(train.global_row_count).split(DEFAULT_BATCH_SIZE)[: PEER_BATCH_COUNT + 1]
    refresh_seconds = [time_call(peer.refresh_features, train.rows[batch]) for batch in batches]
    step_seconds = [
        time_call(peer.train_step, train.rows[batch], train.targets[batch]) for batch in batches
    ]
    return (
        mean(step_seconds[1:]) * train.global_row_count / DEFAULT_BATCH_SIZE,
        mean(refresh_seconds[1:]) * partition.graph.document_count / DEFAULT_BATCH_SIZE,
    )


def measure_step(benchmark: BenchmarkContext) -> None:
    """Time the same batches with and without the graph branch, on MR and on a tenfold MR."""
    titles = ("Encoder alone, ms", "With the graph, ms", "Added, %")
    print_header("Documents", "Tokens a step", *titles)
    for data_path in (benchmark.get_corpus_path("mr"), _write_replicated_mr(benchmark)):
        overrides = get_mr_overrides(benchmark) | {"data.path": str(data_path)}
        context = create_local_context(benchmark, data_path.stem, overrides)
        token_count, encoder_ms, joint_ms = _time_steps(_create_learner(context).step_runner)
        cells = (context.partition.graph.document_count, token_count, encoder_ms, joint_ms)
        print_row(*map(round, cells), float(100 * (joint_ms / encoder_ms - 1)))


def _time_steps(runner: DeGraphStepRunner) -> tuple[float, float, float]:
    """Return the mean tokens, warm-up milliseconds and joint milliseconds of a step."""
    batches_by_length = sorted(
        runner.batch_sampler.get_batches(1), key=lambda batch: batch.indices[0]
    )
    quantiles = (np.arange(TIMED_STEP_COUNT) + 0.5) / TIMED_STEP_COUNT
    batches = [batches_by_length[int(quantile * len(batches_by_length))] for quantile in quantiles]

    def run_step(batch: Batch, is_warmup: bool) -> None:
        runner.is_warmup = is_warmup
        runner.accumulate_gradients(batch, 0)
        runner.optimizer.step()

    for batch in batches:  # the first use of each shape is slow
        run_step(batch, is_warmup=False)
    seconds = [
        [time_call(run_step, batch, is_warmup) for is_warmup in (True, False)] for batch in batches
    ]
    encoder_ms, joint_ms = 1000 * np.mean(seconds, axis=0)
    lengths = runner.local_rows["tokens"].value_lengths().to_numpy()
    return np.mean([lengths[batch.indices].sum() for batch in batches]), encoder_ms, joint_ms


def _create_learner(context: TrainingContext) -> DeGraphLearner:
    """Prepare for joint steps. The memory bank is random, since its values do not affect time."""
    refresher = BankRefresher(context.partition.graph, context.controller, None)
    learner = DeGraphLearner(context, None, refresher)
    runner, encoder = learner.step_runner, learner.encoder
    row_counts = (context.labels.train.global_row_count, context.partition.graph.word_count)
    runner.bank.load_vectors(*(torch.randn(row_count, encoder.width) for row_count in row_counts))
    runner.begin_phase(is_warmup=False)
    return learner


def _write_replicated_mr(benchmark: BenchmarkContext) -> Path:
    """Write `COPY_COUNT` copies of MR, with the words of each document shuffled."""
    table = pq.read_table(benchmark.get_corpus_path("mr")).drop_columns("id")
    table, rng = pa.concat_tables([table] * COPY_COUNT), np.random.default_rng(0)
    texts = [" ".join(rng.permutation(text.split())) for text in table["text"].to_pylist()]
    path = benchmark.work_directory / "tenfold.parquet"
    pq.write_table(table.drop_columns("text").append_column("text", [texts]), path)
    return path
