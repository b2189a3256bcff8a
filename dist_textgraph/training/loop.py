"""The training loop of every model."""

import logging
import time

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.errors import JobError
from dist_textgraph.kernels.selection import get_backend, use_fallback_backend
from dist_textgraph.monitoring.events import (
    EpochEvent,
    Listener,
    TrainingStartedEvent,
    ignore_event,
)
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.early_stopping import TrainState
from dist_textgraph.training.epoch_runner import EpochResult, create_epoch_runner
from dist_textgraph.training.learner import Learner

log = logging.getLogger(__name__)


def run_training_loop(
    learner: Learner, context: TrainingContext, on_epoch: Listener = ignore_event
) -> TrainState:
    """Resume from the newest checkpoint, train until the stopping rule, and finalize the model."""
    _agree_on_kernel_backend(context.communicator)
    state = _restore_state(learner, context)
    _run_epochs(learner, context, state, on_epoch)
    context.controller.handle_final_boundary()
    learner.finalize_model()
    context.controller.emit_worker_stats()
    return state


def _run_epochs(
    learner: Learner, context: TrainingContext, state: TrainState, on_epoch: Listener
) -> None:
    """Train until the stopping rule. Returning frees the memory of the runner's CUDA graph."""
    settings = context.train
    runner = create_epoch_runner(learner, context, state)
    while not state.should_stop(settings):
        context.controller.handle_step_boundary()
        start_time = time.perf_counter()
        if not (results := runner.run_epochs(state.get_remaining_epochs(settings))):
            break
        seconds = (time.perf_counter() - start_time) / len(results)
        for result in results:
            on_epoch(event := _create_event(state.epoch_count + 1, result, seconds))
            if not event.is_finite:
                raise JobError(
                    f"the loss is not finite at epoch {event.epoch}; "
                    f"try a lower train.learning_rate than {settings.learning_rate:g}"
                )
            state.history.append(event)
            if event.epoch <= learner.warmup_epochs:
                continue
            if state.update_best_epoch(result.val_scores, settings, learner.stops_early):
                runner.record_best_epoch()
            if state.is_solved:
                break


def _restore_state(learner: Learner, context: TrainingContext) -> TrainState:
    """Load the newest checkpoint, if there is one, and announce the start of training."""
    state, communicator = TrainState(best_epoch=learner.warmup_epochs), context.communicator

    def save_or_load_state(checkpoint: CheckpointIO) -> None:
        state.save_or_load_state(checkpoint)
        learner.save_or_load_state(checkpoint)

    if context.controller.restore_checkpoint(save_or_load_state) and communicator.rank == 0:
        log.info("Resuming from a checkpoint, with %d epoch(s) done", state.epoch_count)
    context.controller.emit_from_rank_zero(
        TrainingStartedEvent(
            context.model.name, context.train.engine, communicator.world_size, list(state.history)
        )
    )
    communicator.timer.reset()  # discards the start-up time
    return state


def _agree_on_kernel_backend(communicator: Communicator) -> None:
    """If one GPU worker uses a fallback, make all use it, so that replicated weights stay equal."""
    has_fallback = get_backend(communicator.device).fallback is not None
    if communicator.all_reduce_counts(int(has_fallback)) < communicator.world_size:
        use_fallback_backend(communicator.device)


def _create_event(epoch: int, result: EpochResult, seconds: float) -> EpochEvent:
    scores = result.val_scores
    accuracy, macro_f1 = (scores["accuracy"], scores["macro_f1"]) if scores else (None, None)
    return EpochEvent(epoch, result.train_loss, result.val_loss, accuracy, macro_f1, seconds)
