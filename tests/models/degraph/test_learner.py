from contextlib import suppress
from dataclasses import replace

import pytest
import torch

from dist_textgraph.errors import JobInterruptedError
from dist_textgraph.models.encoder.version import EncoderVersion
from dist_textgraph.training.loop import run_training_loop
from tests.support.corpora import read_history, train_test_model
from tests.support.encoders import create_degraph_learner, get_degraph_overrides, open_local_learner


def test_graph_branch_is_invariant_to_a_shift_of_the_whole_bank(graph, deberta, tmp_path):
    overrides = get_degraph_overrides(deberta) | {"encoder.warmup_epochs": 0}
    learner = create_degraph_learner(graph, overrides, tmp_path)
    learner.train_epoch(1)
    rows, encoder = torch.arange(graph.document_count), learner.encoder
    before = learner._compute_branch_logits(rows)

    encoder.model.encoder.layer[-1].output.LayerNorm.bias.data += torch.rand(encoder.width)
    shifted_version = EncoderVersion(learner.context.checkpoint_directory, 9)
    learner.refresher.start_refresh(shifted_version, encoder)
    learner._activate_snapshot(replace(learner.active_snapshot, version=shifted_version))
    after = learner._compute_branch_logits(rows)
    torch.testing.assert_close(after.graph, before.graph, atol=1e-4, rtol=0)
    assert (after.encoder - before.encoder).abs().max() > 0.01


@pytest.mark.parametrize(
    ("mode", "expected_training_banks"),
    [("before", [None, None, 2, 3, 4]), ("overlapped", [None, None, 2, 2, 3])],
)
def test_epochs_train_on_an_earlier_bank_and_are_scored_with_their_own(
    graph, deberta, tmp_path, mode, expected_training_banks
):
    overrides = get_degraph_overrides(deberta) | {"refresh.mode": mode, "train.solved_loss": 0}
    learner = create_degraph_learner(graph, overrides, tmp_path)
    run_epoch, training_banks, scoring_banks = learner.step_runner.run_epoch, [], []

    def get_bank_number():
        return learner.bank_version and learner.bank_version.number

    def record_and_run_epoch(epoch):
        training_banks.append(get_bank_number())
        return run_epoch(epoch)

    learner.step_runner.run_epoch = record_and_run_epoch
    run_training_loop(learner, learner.context, lambda _: scoring_banks.append(get_bank_number()))
    assert training_banks == expected_training_banks
    assert scoring_banks == [None, 2, 3, 4, 5]
    assert len(learner.context.checkpoint_directory.list_directory()) <= 4


def test_graph_weight_is_selected_by_validation_loss(tickets, deberta, tmp_path):
    overrides = get_degraph_overrides(deberta) | {"encoder.frozen": True, "train.epochs": 1}

    def train(is_selected):
        run = tmp_path / str(is_selected)
        run_overrides = overrides | {"model.choose_graph_weight": is_selected}
        metrics = train_test_model(tickets, run, run_overrides)
        return read_history(run)[0]["val_loss"], metrics["graph_weight"]

    (default_loss, default_weight), (selected_loss, selected_weight) = train(False), train(True)
    assert selected_loss < default_loss
    assert selected_weight != default_weight == 0.6


@pytest.mark.parametrize(
    "variant",
    [{"refresh.mode": "overlapped"}, {"model.graph_weight": 0}, {"encoder.frozen": True}],
    ids=str,
)
def test_training_resumes_exactly_in_any_phase(graph, deberta, tmp_path, variant):
    schedule = {"train.epochs": 3, "encoder.warmup_epochs": 1, "train.batch_size": 100}
    overrides = get_degraph_overrides(deberta) | schedule | variant
    uninterrupted = create_degraph_learner(graph, overrides, tmp_path)
    expected = run_training_loop(uninterrupted, uninterrupted.context)

    actual, attempt_count = None, 0
    while not actual:
        attempt_count += 1
        # Each attempt runs longer, because it passes the boundaries of stored shards again.
        is_stopping = iter([False] * attempt_count + [True]).__next__
        learner = open_local_learner(graph, overrides, tmp_path / "run", is_stopping=is_stopping)
        with suppress(JobInterruptedError):
            actual = run_training_loop(learner, learner.context)
    assert attempt_count > 3
    for actual_epoch, expected_epoch in zip(actual.history, expected.history, strict=True):
        assert actual_epoch.train_loss == expected_epoch.train_loss
    rows = torch.arange(graph.document_count)
    assert learner.compute_logits(rows).equal(uninterrupted.compute_logits(rows))
    assert learner.get_extra_metrics() == uninterrupted.get_extra_metrics()


def test_frozen_encoder_is_exported_unchanged(graph, deberta, tmp_path):
    overrides = get_degraph_overrides(deberta) | {"encoder.frozen": True}
    learner = create_degraph_learner(graph, overrides, tmp_path)
    pretrained_weights = learner.encoder.to_files()["model.safetensors"]
    run_training_loop(learner, learner.context)
    assert learner.export_model().encoder["model.safetensors"] == pretrained_weights
    assert learner.context.checkpoint_directory.list_directory() == ["version-0"]
