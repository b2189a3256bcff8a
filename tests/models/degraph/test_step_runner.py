import copy

import pytest
import torch

from dist_textgraph.errors import JobInterruptedError
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.kernels.random import RANDOM_INT_RANGE, generate_random_int, make_key
from dist_textgraph.models.degraph import step_runner
from dist_textgraph.training.checkpoint.io import CheckpointWriter
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import build_dense_adjacency, read_predictions, train_test_model
from tests.support.encoders import (
    copy_without_dropout,
    create_degraph_learner,
    get_degraph_overrides,
    open_local_learner,
    use_gpu_code_path,
)


def compute_dense_probabilities(graph, network, bank, rows, vectors, dropout_key):
    """Return both branches' probabilities from dense matrices, with the bank's `rows` replaced."""
    adjacency = torch.from_numpy(build_dense_adjacency(GraphPartition(graph)))
    documents = bank.index_put((rows,), vectors) - bank.mean(dim=0)
    features = torch.cat([torch.zeros(graph.word_count, bank.shape[1]), documents])
    hidden = (adjacency @ features @ network.w0).relu()
    nodes, units = torch.arange(len(hidden))[:, None], torch.arange(hidden.shape[1])
    keep_mask = generate_random_int(dropout_key, nodes, units) >= RANDOM_INT_RANGE // 2
    graph_logits = (adjacency @ (2 * hidden * keep_mask) @ network.w1)[graph.word_count + rows]
    return graph_logits.softmax(1), (vectors @ network.head + network.bias).softmax(1)


def get_gradients(module):
    parameters = module.named_parameters()
    return {name: weight.grad.to_dense() for name, weight in parameters if weight.grad is not None}


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("engine", ["exact", "sampled"])
@pytest.mark.parametrize("graph_weight", [0, 0.6, 1])
def test_step_equals_a_dense_pass_over_the_whole_graph(
    graph, deberta, tmp_path, engine, graph_weight
):
    overrides = get_degraph_overrides(copy_without_dropout(deberta, tmp_path)) | {
        "model.graph_weight": graph_weight,
        "train.engine": engine,
        "encoder.warmup_epochs": 0,
    }
    learner = create_degraph_learner(graph, overrides, tmp_path)
    runner, texts = learner.step_runner, learner.context.partition.documents.read_texts()
    bank = runner.encoder.embed_texts(texts)
    runner.run_epoch(1)  # makes the bank stale
    batch, step = runner.batch_sampler.get_batches(2)[0], 7
    rows = torch.tensor(runner.local_rows["node"].to_numpy()[batch.indices]) - graph.word_count
    targets = torch.tensor(runner.local_rows["target"].to_numpy()[batch.indices])

    network, encoder = copy.deepcopy((runner.network, runner.encoder))
    vectors = encoder(encoder.pad_documents(encoder.tokenize_texts(texts.take(rows.numpy()))))
    assert (vectors - bank[rows]).abs().max() > 0.1
    dropout_key = make_key(runner.settings.seed, "dropout", step)
    from_graph, from_encoder = compute_dense_probabilities(
        graph, network, bank, rows, vectors, dropout_key
    )
    mixtures = {0: from_encoder, 0.6: 0.6 * from_graph + 0.4 * from_encoder, 1: from_graph}
    expected_logits = mixtures[graph_weight].log()
    expected_loss = torch.nn.functional.nll_loss(expected_logits, targets)
    expected_loss.backward()

    def assert_close(actual, expected):
        torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)

    assert_close(
        runner.compute_logits(runner.read_inputs(batch.indices, step)).log_softmax(1),
        expected_logits,
    )
    assert_close(runner.accumulate_gradients(batch, step) / batch.global_row_count, expected_loss)
    assert_close(get_gradients(runner.network), get_gradients(network))
    assert_close(get_gradients(runner.encoder), get_gradients(encoder))
    assert any(gradient.any() for gradient in get_gradients(encoder).values())


def test_micro_batches_give_the_loss_of_whole_batches(graph, deberta, tmp_path):
    overrides, losses = get_degraph_overrides(copy_without_dropout(deberta, tmp_path)), []
    for micro_batch_size in (None, 5):
        overrides["encoder.micro_batch_size"] = micro_batch_size
        losses.append(create_degraph_learner(graph, overrides, tmp_path).train_epoch(1))
    assert losses[0] == pytest.approx(losses[1], abs=1e-4)


def test_branches_of_a_frozen_encoder_train_independently(tickets, deberta, tmp_path, monkeypatch):
    monkeypatch.setattr("dist_textgraph.training.replicated_optimizer.MAX_GRADIENT_NORM", 1e9)
    overrides = get_degraph_overrides(deberta) | {"encoder.frozen": True, "train.epochs": 1}

    def train_and_predict(graph_weight):
        run = tmp_path / str(graph_weight)
        train_test_model(tickets, run, overrides | {"model.graph_weight": graph_weight})
        return read_predictions(run)["prob_login"].to_numpy()

    from_encoder, mixture, from_graph = map(train_and_predict, (0, 0.6, 1))
    assert mixture == pytest.approx(0.4 * from_encoder + 0.6 * from_graph, abs=5e-3)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"encoder.micro_batch_size": 20, "encoder.pooling": "mean", "train.engine": "sampled"},
        {"encoder.frozen": True},
    ],
    ids=str,
)
def test_padded_steps_train_like_unpadded_steps(graph, deberta, tmp_path, monkeypatch, variant):
    overrides = get_degraph_overrides(copy_without_dropout(deberta, tmp_path)) | variant
    overrides |= {
        "train.batch_size": 50,
        "encoder.warmup_epochs": 1,
        "encoder.precision": "float32",
    }

    def train(is_padded):
        learner = create_degraph_learner(graph, overrides, tmp_path)
        losses = [learner.train_epoch(epoch) for epoch in (1, 2)]
        assert (learner.step_runner.captured_pass is not None) == is_padded
        return losses, learner.compute_logits(torch.arange(graph.document_count))

    expected = train(is_padded=False)
    use_gpu_code_path(monkeypatch)
    torch.testing.assert_close(train(is_padded=True), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("stores_batch_size", "batch_size"), [(True, 64), (False, 32)])
def test_resumed_run_keeps_its_default_batch_size(
    graph, deberta, tmp_path, monkeypatch, stores_batch_size, batch_size
):
    overrides = {"model.name": "degraph", "encoder.name": str(deberta), "train.epochs": 2}

    def train(name, default_batch_size, is_stopping=bool):
        monkeypatch.setattr(step_runner, "get_default_batch_size", lambda *_: default_batch_size)
        learner = open_local_learner(graph, overrides, tmp_path / name, is_stopping=is_stopping)
        return [epoch.train_loss for epoch in run_training_loop(learner, learner.context).history]

    with monkeypatch.context() as patch:
        if not stores_batch_size:  # as in a checkpoint of an earlier release
            patch.setattr(CheckpointWriter, "register_optional_value", lambda *_, default: default)
        with pytest.raises(JobInterruptedError):
            train("resumed", batch_size, iter([False, False, True]).__next__)
    assert train("resumed", 128) == train("uninterrupted", batch_size)
