"""DeGraph-Net's captured steps, and encoders of several architectures, on a CUDA device."""

from contextlib import contextmanager

import pytest
import torch

from tests.support.corpora import build_test_graph
from tests.support.encoders import (
    copy_without_dropout,
    create_degraph_learner,
    get_degraph_overrides,
    save_tiny_encoder,
)

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

DEVICE = "cuda:0"
CAPTURED_MODEL_TYPES = ["bert", "roberta", "xlm-roberta", "electra", "distilbert"]


@pytest.fixture
def graph(tickets, tmp_path):
    return build_test_graph(tickets, tmp_path / "graph", {"model.name": "degraph"})


@contextmanager
def forbid_synchronization():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def train_two_epochs(graph, overrides, directory, device):
    overrides = overrides | {"encoder.warmup_epochs": 1, "train.batch_size": 25}
    learner = create_degraph_learner(graph, overrides, directory, device)
    return learner, [learner.train_epoch(epoch) for epoch in (1, 2)]


@pytest.mark.parametrize(
    "variant",
    [{}, {"encoder.micro_batch_size": 10, "train.engine": "sampled"}, {"encoder.frozen": True}],
    ids=str,
)
def test_captured_deberta_trains_like_the_cpu(graph, deberta, tmp_path, variant):
    overrides = get_degraph_overrides(copy_without_dropout(deberta, tmp_path)) | variant
    overrides["encoder.precision"] = "float32"
    learner, losses = train_two_epochs(graph, overrides, tmp_path, DEVICE)
    assert 0 < len(learner.step_runner.captured_pass.captures) <= 8
    assert losses == pytest.approx(train_two_epochs(graph, overrides, tmp_path, "cpu")[1], abs=2e-3)


@pytest.mark.parametrize("model_type", [*CAPTURED_MODEL_TYPES, "mpnet"])
def test_other_architectures_train_like_the_cpu(graph, deberta, tmp_path, model_type):
    no_dropout = ["hidden_dropout_prob", "attention_probs_dropout_prob"]
    if model_type == "distilbert":
        no_dropout = ["dropout", "attention_dropout"]
    options = dict.fromkeys(no_dropout, 0.0) | {"pad_token_id": 0, "hidden_size": 32}
    encoder = save_tiny_encoder(model_type, deberta, tmp_path / "encoder", **options)
    overrides = get_degraph_overrides(encoder) | {"encoder.precision": "float32"}
    learner, losses = train_two_epochs(graph, overrides, tmp_path, DEVICE)
    assert (learner.step_runner.captured_pass is not None) == (model_type in CAPTURED_MODEL_TYPES)
    assert losses == pytest.approx(train_two_epochs(graph, overrides, tmp_path, "cpu")[1], abs=5e-3)


@pytest.mark.parametrize("model_type", ["deberta-v2", "bert"])
def test_bfloat16_replay_is_seeded_by_step_and_never_synchronizes(
    graph, deberta, tmp_path, model_type
):
    encoder = deberta
    if model_type == "bert":
        encoder = save_tiny_encoder(model_type, deberta, tmp_path / "encoder", hidden_size=32)
    learner, _ = train_two_epochs(graph, get_degraph_overrides(encoder), tmp_path, DEVICE)
    runner = learner.step_runner
    runner.begin_phase(is_warmup=False)  # discards the graphs
    batch = runner.batch_sampler.get_batches(3)[0]
    eager_loss = runner.accumulate_gradients(batch, step=7)
    with forbid_synchronization():
        other_loss, replayed_loss = (runner.accumulate_gradients(batch, step) for step in (8, 7))
        runner.train_step(batch, 9, learning_rate_scale=1)
    torch.testing.assert_close(replayed_loss, eager_loss, atol=0, rtol=1e-6)
    assert other_loss != eager_loss


def test_bfloat16_vectors_are_close_to_the_cpu(graph, deberta, tmp_path):
    learner = create_degraph_learner(graph, get_degraph_overrides(deberta), tmp_path, DEVICE)
    texts = learner.context.partition.documents.read_texts()
    actual = learner.encoder.embed_texts(texts).cpu()
    assert 0 < (actual - learner.encoder.cpu().embed_texts(texts)).abs().max() < 0.1
