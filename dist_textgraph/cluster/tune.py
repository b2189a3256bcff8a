"""Independent trials on Ray Tune. Each reserves a CPU, and a GPU if the executor uses GPUs."""

import io
import logging
import os
import pickle
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any
from unittest.mock import patch

from ray import cloudpickle, tune

from dist_textgraph.cluster.environment import apply_environment, get_worker_environment
from dist_textgraph.cluster.ray_executor import RayExecutor
from dist_textgraph.errors import InputError, JobError
from dist_textgraph.utils.typing import Item, Result

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # on Ctrl-C, that handler returns incomplete results
}


class _OutcomeCallback(tune.Callback):
    """Passes each trial's index and outcome to `on_outcome` as it arrives."""

    def __init__(self, on_outcome: Callable[[int, Any], None]) -> None:
        self.on_outcome = on_outcome

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        self.on_outcome(trial.config["trial"], pickle.loads(result["outcome"]))


def run_trials(
    executor: RayExecutor,
    task: Callable[[Item, int], Result],
    items: Sequence[Item],
    on_result: Callable[[], None],
) -> list[Result]:
    """Return `task(item, thread_count)` for each item. A trial whose process dies is restarted."""
    executor.pool.stop_actors()
    uses_gpus, thread_count = executor.placement.uses_gpus, min(executor.thread_counts.values())
    environment = get_worker_environment(uses_gpus)
    outcomes: dict[int, Any] = {}

    def run_trial(config: dict[str, int]) -> dict[str, bytes]:
        apply_environment(environment, OMP_NUM_THREADS=str(thread_count))
        outcome: object
        try:
            outcome = task(items[config["trial"]], thread_count)
        except (InputError, JobError) as error:  # Tune would retry the trial and hide the message
            outcome = error
        return {"outcome": cloudpickle.dumps(outcome)}

    def record_outcome(index: int, outcome: object) -> None:
        outcomes[index] = outcome
        on_result()

    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    # Results are returned through Ray, so the hosts need not share Tune's directory.
    with (
        tempfile.TemporaryDirectory() as storage_directory,
        patch.dict(os.environ, TUNE_ENVIRONMENT),
        redirect_stdout(io.StringIO()),  # Tune prints a banner at any verbosity
    ):
        result_grid = tune.Tuner(
            tune.with_resources(run_trial, {"cpu": 1, "gpu": int(uses_gpus)}),
            param_space={"trial": tune.grid_search(list(range(len(items))))},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=executor.worker_count, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=storage_directory,
                verbose=0,
                callbacks=[_OutcomeCallback(record_outcome)],
                failure_config=tune.FailureConfig(max_failures=executor.max_restart_count),
            ),
        ).fit()
    for outcome in outcomes.values():
        if isinstance(outcome, Exception):
            raise outcome
    if len(outcomes) < len(items):
        raise JobError(f"a trial failed: {next(iter(result_grid.errors), 'it was stopped')}")
    return [outcomes[index] for index in range(len(items))]
