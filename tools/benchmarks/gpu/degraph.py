"""DeGraph-Net's documents a second on MR, beside a stock transformers model run eagerly.

The encoder has the shape of microsoft/deberta-v3-base, random weights and a tokenizer trained on
the corpus, so nothing is downloaded. The peer has no graph branch. It gets the same length-sorted
batches, bfloat16 autocast and fused Adam.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece
import torch
from torch import nn
from transformers import DebertaV2Config, DebertaV2Model

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.models.degraph.learner import DeGraphLearner
from dist_textgraph.models.encoder.refresh import BankRefresher
from dist_textgraph.models.encoder.version import EncoderVersion, fetch_encoder_files
from dist_textgraph.monitoring.events import ignore_event
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.training_job import create_training_context
from dist_textgraph.storage.path import StoragePath
from tools.benchmarks.tables import print_header, print_row

PEER_WARMUP_STEP_COUNT, PEER_STEP_COUNT, PEER_REFRESH_BATCH_SIZE = 5, 40, 256
OVERRIDES = {
    "model.name": "degraph",
    "text.stop_words": "none",
    "text.min_count": 1,
    "encoder.warmup_epochs": 2,
    "train.epochs": 4,
}
DEBERTA_V3_BASE = {
    "vocab_size": 128_100,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "relative_attention": True,
    "position_buckets": 256,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
}


def save_random_deberta(texts: list[str], directory: Path, device: str) -> nn.Module:
    """Save the tokenizer and the model, and return the model."""
    directory.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_prefix=directory / "spm",
        vocab_size=16_000,
        hard_vocab_limit=False,
        minloglevel=2,
        **dict(pad_id=0, bos_id=1, eos_id=2, unk_id=3),
        **dict(pad_piece="[PAD]", bos_piece="[CLS]", eos_piece="[SEP]", unk_piece="[UNK]"),
    )
    (directory / "tokenizer_config.json").write_text(json.dumps({"vocab_type": "spm"}))
    with torch.device(device):
        model = DebertaV2Model(DebertaV2Config(**DEBERTA_V3_BASE))
    model.save_pretrained(directory)
    return model


def create_learner(data_path: Path, directory: Path, device: str) -> DeGraphLearner:
    overrides = OVERRIDES | {"data.path": str(data_path), "encoder.name": str(directory / "base")}
    settings, checkpoints = resolve_settings(overrides), StoragePath.from_url(directory / "run")
    graph = build_graph(overrides, str(directory / "graph"))
    EncoderVersion(checkpoints, 0).save_files(fetch_encoder_files(settings.encoder))
    worker = WorkerContext(0, 1, device, min(torch.get_num_threads(), 4), ignore_event)
    context = create_training_context(settings, graph, worker, checkpoints)
    return DeGraphLearner(context, None, BankRefresher(graph, context.controller, None))


def measure_rate(document_count: int, function: Callable[[], object], device: str) -> int:
    """Return documents a second, including the time until the device is idle."""
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start_time = time.perf_counter()
    function()
    synchronize()
    return round(document_count / (time.perf_counter() - start_time))


def measure_ours(learner: DeGraphLearner) -> dict[str, int]:
    """Time whole epochs of steps. The first epoch of each phase captures the CUDA graphs."""
    context, runner, rates = learner.context, learner.step_runner, {}
    versions = [EncoderVersion(context.checkpoint_directory, number) for number in (1, 2)]

    def time_epoch(title: str, epoch: int) -> None:
        row_count = context.labels.train.global_row_count
        rates[title] = measure_rate(row_count, partial(runner.run_epoch, epoch), context.device)

    time_epoch("Warm-up steps, first epoch", 1)
    time_epoch("Warm-up steps", 2)
    for version in versions:
        refresh = partial(learner.refresher.start_refresh, version, learner.encoder)
        rates["Refresh"] = measure_rate(
            context.partition.graph.document_count, refresh, context.device
        )
    learner.bank_version = versions[-1]
    learner.prepare_banks()
    time_epoch("Joint steps, first epoch", 3)
    time_epoch("Joint steps", 4)
    return rates


def measure_peer(model: nn.Module, learner: DeGraphLearner) -> tuple[int, int]:
    """Return the rates of training steps and of embedding the corpus."""
    context, runner, tokenizer = learner.context, learner.step_runner, learner.encoder.tokenizer
    device = context.device
    head = nn.Linear(learner.encoder.width, len(context.labels.classes), device=device)
    parameters = [*model.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=1e-5, fused=True)

    def encode(documents: list[list[int]]) -> torch.Tensor:
        inputs = tokenizer.pad({"input_ids": documents}, return_tensors="pt").to(device)
        with torch.autocast(torch.device(device).type, torch.bfloat16):
            return model(**inputs).last_hidden_state[:, 0].float()

    def train(batches: list[pa.RecordBatch]) -> None:
        for rows in batches:
            targets = torch.tensor(rows["target"].to_numpy(), device=device)
            logits = head(encode(rows["tokens"].to_pylist()))
            nn.functional.cross_entropy(logits, targets).backward()
            nn.utils.clip_grad_norm_(parameters, 1)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def embed(texts: list[str]) -> None:
        documents = sorted(tokenizer(texts, truncation=True)["input_ids"], key=len)
        for start in range(0, len(documents), PEER_REFRESH_BATCH_SIZE):
            encode(documents[start : start + PEER_REFRESH_BATCH_SIZE]).cpu()

    batches = [
        runner.local_rows.take(batch.indices) for batch in runner.batch_sampler.get_batches(1)
    ]
    model.train()
    train(batches[:PEER_WARMUP_STEP_COUNT])
    timed_batches = batches[-PEER_STEP_COUNT:]
    step_rate = measure_rate(sum(map(len, timed_batches)), partial(train, timed_batches), device)
    model.eval()
    texts = context.partition.documents.read_texts().to_pylist()
    embed(texts)
    return step_rate, measure_rate(len(texts), partial(embed, texts), device)


def run_benchmark(data_directory: Path, device: str = "cuda:0") -> None:
    data_path = data_directory / "mr.parquet"
    with tempfile.TemporaryDirectory() as directory:
        texts = pq.read_table(data_path)["text"].to_pylist()
        stock_model = save_random_deberta(texts, Path(directory, "base"), device)
        learner = create_learner(data_path, Path(directory), device)
        rates = measure_ours(learner)
        peer_step_rate, peer_refresh_rate = measure_peer(stock_model, learner)
    print_header("DeGraph-Net, documents a second", "Ours", "Stock transformers", "Ratio")
    for title, rate in rates.items():
        peer_rate = peer_refresh_rate if title == "Refresh" else peer_step_rate
        print_row(title, rate, peer_rate, rate / peer_rate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of mr.parquet")
    run_benchmark(parser.parse_args().data)
