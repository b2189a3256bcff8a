"""Every use of a private Ray API. Review this module when the Ray requirement changes.

Ray Train is imported inside the functions that use it, because it takes seconds to import and
building a graph does not need it.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import ray
from ray._common import network_utils
from ray._private import ray_constants, state, utils
from ray._private.node import Node
from ray.exceptions import RayError

CONTROLLER_ENVIRONMENT = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.75",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


def parse_address(address: str) -> tuple[str, int] | None:
    """Return the host and the port of a Ray address, or None if it has no port."""
    parts = network_utils.parse_address(address)
    return (parts[0], int(parts[1])) if parts else None


def detect_cpu_count() -> int:
    """Return the CPU count that Ray would assign to this machine, within a container's limit."""
    return utils.get_num_cpus()


def get_available_resources() -> Mapping[str, Mapping[str, float]]:
    """Return the unreserved resources of each node, by node id."""
    return state.available_resources_per_node()


def ping_actor(actor: Any) -> Any:
    """Return a reference that resolves when `actor` is running, and raises if it is dead."""
    return actor.__ray_ready__.remote()


def init_ray(**options: Any) -> None:
    """Call `ray.init` without the thread that prints a report of each dead process to stdout."""
    with patch("ray._private.worker.listen_error_messages"):
        ray.init(**options)


@contextmanager
def isolate_local_ray(temp_directory: str) -> Iterator[dict[str, Any]]:
    """Make a Ray that starts in the block listen on loopback and contact no other machine.

    Yield further options for `init_ray`, which keep its files in `temp_directory`.
    """
    with ExitStack() as stack:
        # With clusters disabled, a node uses the loopback address.
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(
            patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"})
        )
        # The API server queries cloud metadata addresses even with the dashboard and usage
        # statistics disabled, and the two monitors delay start-up. No option omits them.
        for service in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch.object(Node, service))
        yield {
            "_temp_dir": temp_directory,
            "_system_config": {"enable_metrics_collection": False, "worker_niceness": 0},
        }


@dataclass(frozen=True)
class TrainControllerHandle:
    """Ray Train's controller actor. Each method returns the reference of a remote call."""

    actor: Any

    def start_workers(self) -> Any:
        """The call completes when all workers have exited."""
        return self.actor.run.remote()

    def request_result(self) -> Any:
        return self.actor.get_result.remote()

    def abort_workers(self) -> Any:
        return self.actor.abort.remote()


def create_train_controller(
    worker_loop: Callable[[], None], label_selector: Mapping[str, str], **trainer_options: Any
) -> TrainControllerHandle:
    """Create the controller of `TorchTrainer(worker_loop, **trainer_options)`, but do not run it.

    `TorchTrainer.fit` blocks, cannot be stopped, and exits with status 0 on Ctrl-C.
    """
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.execution.controller import TrainController

    actor_class = ray.remote(
        num_cpus=0, label_selector=label_selector, runtime_env={"env_vars": CONTROLLER_ENVIRONMENT}
    )(TrainController)

    class NonBlockingTrainer(TorchTrainer):
        def _initialize_and_run_controller(self, **arguments: Any) -> Any:
            arguments["scaling_policy"] = _create_scaling_policy(self.scaling_config)
            self.controller = actor_class.remote(**arguments)
            return SimpleNamespace(error=None)

        def _create_default_callbacks(self) -> list[Any]:
            return _create_callbacks(self.backend_config, self.scaling_config)

    trainer = NonBlockingTrainer(worker_loop, **trainer_options)
    trainer.fit()
    return TrainControllerHandle(trainer.controller)


def find_dead_workers(train_error: Exception | None) -> dict[int, RayError]:
    """Return the error of each rank whose process died, as opposed to raising an exception."""
    from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

    return {
        rank: failure.health_check_failure
        for rank, failure in getattr(train_error, "worker_failures", {}).items()
        if isinstance(failure, WorkerHealthCheckFailedError)
    }


def _create_scaling_policy(scaling_config: Any) -> Any:
    from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy

    class NoAutoscalerPolicy(FixedScalingPolicy):
        """Sends no request to the autoscaler, which would start an actor that outlives the job."""

        def after_controller_start(self, train_run_context: Any) -> None:
            pass

        def _maybe_send_resource_request(self) -> None:
            pass

    return NoAutoscalerPolicy(scaling_config)


def _create_callbacks(backend_config: Any, scaling_config: Any) -> list[Any]:
    """Train's other callbacks start actors that take seconds, and one of them outlives the job."""
    from ray.train.v2._internal.callbacks import AcceleratorSetupCallback
    from ray.train.v2._internal.execution.callback import WorkerGroupCallback

    class NoDatasetsCallback(WorkerGroupCallback):
        """Workers read their own partitions, so no actor has to provide dataset shards."""

        def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
            return {"dataset_shard_provider": [None] * len(workers)}

    return [AcceleratorSetupCallback(backend_config, scaling_config), NoDatasetsCallback()]
