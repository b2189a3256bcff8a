"""MaskGCN's training throughput on THUCNews, beside a plain torch model with the same weights.

Both train on the same batches and are validated after each epoch. Every word's head is the next
word, which costs the same as a parser's arcs and needs no parser.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import torch
from torch import Tensor

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.models.maskgcn.learner import MaskGCNLearner
from dist_textgraph.models.maskgcn.sentence_batch import SentenceBatch, encode_sentences
from dist_textgraph.monitoring.events import ignore_event
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.training.context import TrainingContext
from tools.benchmarks.direct_maskgcn import DirectMaskGCN
from tools.benchmarks.tables import format_percent, print_header, print_row

EPOCH_COUNT = 4


class NextWordParser:
    def __init__(self, *_: object) -> None:
        self.model = self.fingerprint = "next-word"

    def predict_heads(self, sentences: list[list[str]]) -> list[list[int]]:
        return [
            [min(index + 1, len(words) - 1) for index in range(len(words))] for words in sentences
        ]


def measure_epochs(
    context: TrainingContext, train_epoch: Callable[[int], object], validate: Callable[[], Tensor]
) -> tuple[float, float, float]:
    """Return the documents a second of the first and of the last epoch, and the last accuracy."""
    rates = []
    for epoch in range(1, EPOCH_COUNT + 1):
        start_time = time.perf_counter()
        train_epoch(epoch)
        scores = context.compute_scores(context.labels.val, validate())
        rates.append(context.labels.train.global_row_count / (time.perf_counter() - start_time))
    return rates[0], rates[-1], scores["accuracy"]


def measure_product(context: TrainingContext) -> tuple[float, float, float]:
    learner, val_rows = MaskGCNLearner(context), context.labels.val.rows
    return measure_epochs(context, learner.train_epoch, lambda: learner.compute_logits(val_rows))


def measure_peer(context: TrainingContext) -> tuple[float, float, float]:
    learner, device = MaskGCNLearner(context), context.device
    table = learner.network.table.weight.detach()
    peer = DirectMaskGCN(context.model, table, len(context.labels.classes)).to(device)
    groups = [
        {"params": module.parameters(), "lr": context.table.learning_rate}
        if name == "table"
        else {"params": module.parameters()}
        for name, module in peer.named_children()
    ]
    optimizer = torch.optim.Adam(groups, context.train.learning_rate, fused=True)
    val_chunks = context.partition.documents.read_sentences(context.labels.val.rows.cpu().numpy())
    val_sentences = encode_sentences(pa.concat_batches(val_chunks), learner.vocabulary)

    def train_epoch(epoch: int) -> None:
        peer.train()
        for batch in learner.batch_sampler.get_batches(epoch):
            rows = learner.local_rows.take(batch.indices)
            logits = peer(SentenceBatch.from_encoded(rows, device))
            targets = torch.tensor(rows["target"].to_numpy()).to(device, non_blocking=True)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, targets).backward()
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 1)
            optimizer.step()

    @torch.no_grad()
    def validate() -> Tensor:
        return peer.eval()(SentenceBatch.from_encoded(val_sentences, device))

    return measure_epochs(context, train_epoch, validate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has thucnews.parquet")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    overrides = {"model.name": "maskgcn", "data.path": str(arguments.data / "thucnews.parquet")}
    print_header("MaskGCN", "First epoch, documents a second", "Last epoch", "Validation accuracy")
    with (
        tempfile.TemporaryDirectory() as directory,
        patch("dist_textgraph.text.sentences.load_parser", NextWordParser),
        patch("dist_textgraph.graph.build.sentence_tasks.load_parser", NextWordParser),
    ):
        graph = build_graph(overrides, directory)
        worker = WorkerContext(0, 1, arguments.device, torch.get_num_threads(), ignore_event)
        for name, measure in {
            "dist-textgraph": measure_product,
            "Plain torch": measure_peer,
        }.items():
            context = create_training_context(resolve_settings(overrides), graph, worker, None)
            first_rate, last_rate, accuracy = measure(context)
            print_row(name, round(first_rate), round(last_rate), format_percent([accuracy]))


if __name__ == "__main__":
    main()
