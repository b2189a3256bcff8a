import pytest

from dist_textgraph.config.train import TrainSettings
from dist_textgraph.monitoring.events import EpochEvent
from dist_textgraph.training.early_stopping import TrainState

CURVE = [(0.9, 0.5), (0.6, 0.7), (0.7, 0.9), (0.8, 0.8), (0.9, 0.8), (1.0, 0.8)]


def run_until_stopped(curve, stops_early=True, **settings):
    """`curve` has each epoch's loss and accuracy. Return the best epoch and the epoch count."""
    state, settings = TrainState(best_epoch=0), TrainSettings(epochs=len(curve), **settings)
    while not state.should_stop(settings):
        loss, accuracy = curve[state.epoch_count]
        state.history.append(EpochEvent(state.epoch_count + 1, loss, loss, accuracy, accuracy, 0))
        state.update_best_epoch({"accuracy": accuracy}, settings, stops_early)
    return state.best_epoch, state.epoch_count


@pytest.mark.parametrize(("judge_by", "expected"), [("loss", (2, 4)), ("accuracy", (3, 5))])
def test_training_stops_patience_epochs_after_best(judge_by, expected):
    assert run_until_stopped(CURVE, patience=2, judge_by=judge_by) == expected


def test_last_epoch_is_selected_without_early_stopping():
    assert run_until_stopped(CURVE, stops_early=False, patience=2) == (6, 6)


def test_training_stops_when_validation_rows_are_solved():
    assert run_until_stopped([(0.5, 1), (0.05, 1), (0.01, 1)], solved_loss=0.1) == (2, 2)
