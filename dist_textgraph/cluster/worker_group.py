"""The driver's side of a job on all workers: start them, relay their output, diagnose failures."""

import logging
import math
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from dist_textgraph.cluster.actor_pool import ActorPool
from dist_textgraph.cluster.environment import get_worker_environment
from dist_textgraph.cluster.failures import (
    WorkerDiedError,
    convert_ray_error,
    get_remote_result,
    kill_actors,
)
from dist_textgraph.cluster.job_coordinator import (
    EventMessage,
    FailureMessage,
    JobCoordinator,
    LogMessage,
    Message,
    ResultMessage,
    WorkerStartedMessage,
)
from dist_textgraph.cluster.machine import remove_job_resources
from dist_textgraph.cluster.placement import (
    Host,
    Placement,
    get_local_node_selector,
    list_live_hosts,
)
from dist_textgraph.cluster.ray_compat import TrainControllerHandle, find_dead_workers
from dist_textgraph.cluster.ray_train import create_controller
from dist_textgraph.cluster.worker_entrypoint import WorkerEntrypoint
from dist_textgraph.config.execution import Device
from dist_textgraph.distributed.executor import WorkerJob
from dist_textgraph.errors import JobInterruptedError
from dist_textgraph.utils.typing import Result

POLL_SECONDS = 0.5  # a message ends the wait immediately; each poll costs the workers CPU time
SHUTDOWN_POLL_SECONDS = 0.05
GRACE_SECONDS = 3  # after a failure, for Train to report whether a worker's death caused it
CLEANUP_TIMEOUT_SECONDS = 10
HOST_CHECK_INTERVAL_SECONDS = 2


def run_worker_group(
    job: WorkerJob[Result],
    on_event: Callable[[Any], None],
    stop_event: threading.Event,
    *,
    placement: Placement,
    thread_counts: Mapping[Host, int],
    device: Device,
    auxiliary_pool: ActorPool,
) -> Result:
    """Run `job` once on new workers, and return the result of rank 0.

    Raise `WorkerDiedError` if a process or a host is lost, and otherwise the job's first exception.
    """
    job_name = f"textgraph-{uuid.uuid4().hex[:12]}"
    actor_class = ray.remote(num_cpus=0, label_selector=get_local_node_selector())(JobCoordinator)
    coordinator = actor_class.remote(len(placement.hosts))
    entrypoint = WorkerEntrypoint(
        job_name=job_name,
        pickled_job=cloudpickle.dumps(job),
        coordinator=coordinator,
        thread_counts=thread_counts,
        device=device if placement.uses_gpus else "cpu",
        auxiliary_pool=auxiliary_pool,
        environment=get_worker_environment(placement.uses_gpus),
        log_level=logging.getLogger("dist_textgraph").getEffectiveLevel(),
    )
    controller = create_controller(lambda: entrypoint.run_job(), placement, job_name)
    group = WorkerGroup(job_name, placement, controller, coordinator, on_event)
    try:
        return group.wait_for_result(stop_event)
    except BaseException:
        group.abort_job()
        raise
    finally:
        kill_actors(controller.actor, coordinator)


@dataclass
class WorkerGroup:
    """The state of one attempt at a job, as the driver learns it from the workers' messages."""

    job_name: str
    placement: Placement
    controller: TrainControllerHandle
    coordinator: Any
    on_event: Callable[[Any], None]

    _worker_names: list[str] = field(default_factory=list)
    """Empty until the workers have joined the process group."""
    _failures: list[FailureMessage] = field(default_factory=list)
    _pickled_result: bytes = b""
    _deadline: float = math.inf

    def wait_for_result(self, stop_event: threading.Event) -> Any:
        """Start the workers, and handle their messages until they exit or one fails."""
        run_call = self.controller.start_workers()
        has_exited, last_host_check_time = False, time.monotonic()
        while not has_exited and time.monotonic() < self._deadline:
            if stop_event.is_set():
                if not self._worker_names:
                    raise JobInterruptedError("stopped before training began")
                self.coordinator.request_stop.remote()
            if time.monotonic() - last_host_check_time > HOST_CHECK_INTERVAL_SECONDS:
                last_host_check_time = time.monotonic()
                # Train would keep waiting to schedule a worker on a lost host.
                if lost_hosts := self.placement.find_lost_hosts():
                    raise WorkerDiedError(f"the host {lost_hosts[0].address} was lost")
            has_exited = bool(ray.wait([run_call], timeout=0)[0])
            is_shutting_down = has_exited or self._pickled_result or self._failures
            self._receive_messages(SHUTDOWN_POLL_SECONDS if is_shutting_down else POLL_SECONDS)

        train_error = None
        if has_exited:
            process_name = "Ray Train's controller"
            get_remote_result(run_call, process_name)
            train_error = get_remote_result(self.controller.request_result(), process_name).error
        if self._failures or train_error:
            raise self._find_root_cause(train_error)
        return pickle.loads(self._pickled_result)

    def abort_job(self) -> None:
        """Kill the job's processes, then remove their files from the live hosts."""
        calls = [self.coordinator.kill_servers.remote(), self.controller.abort_workers()]
        ray.wait(calls, num_returns=len(calls), timeout=GRACE_SECONDS)
        ray.kill(self.controller.actor)  # it ignores the abort while it is starting workers
        cleanup_task = ray.remote(num_cpus=0)(remove_job_resources)
        calls = [
            cleanup_task.options(label_selector=host.selector).remote(self.job_name)
            for host in set(self.placement.hosts).intersection(list_live_hosts())
        ]
        ray.wait(calls, num_returns=len(calls), timeout=CLEANUP_TIMEOUT_SECONDS)

    def _receive_messages(self, timeout_seconds: float) -> None:
        call = self.coordinator.collect_messages.remote(timeout_seconds)
        messages: list[Message] = get_remote_result(call, "the job's coordinator actor")
        for message in messages:
            match message:
                case WorkerStartedMessage(worker_names):
                    self._worker_names = worker_names
                case EventMessage(pickled_event):
                    self.on_event(pickle.loads(pickled_event))
                case LogMessage(record):
                    logging.getLogger(record.name).handle(record)
                case ResultMessage(pickled_result):
                    self._pickled_result = pickled_result
                case FailureMessage():
                    self._failures.append(message)
                    self._deadline = min(self._deadline, time.monotonic() + GRACE_SECONDS)

    def _find_root_cause(self, train_error: Exception | None) -> BaseException:
        """One failure causes others. A dead process is the root cause; otherwise the first is."""
        errors = [
            (RayError.from_bytes(failure.serialized_error), failure.process_name)
            for failure in self._failures
        ]
        dead_workers = find_dead_workers(train_error)
        if errors and not dead_workers:
            return convert_ray_error(*errors[0])
        if not self._worker_names:
            return WorkerDiedError(f"the workers could not start: {train_error}")
        if not dead_workers:
            return WorkerDiedError(str(train_error))
        # DGL aborts a process that writes to a dead peer, so any of these may have died first.
        deaths = [(error, self._worker_names[rank]) for rank, error in dead_workers.items()]
        deaths += [(error, name) for error, name in errors if not isinstance(error, RayTaskError)]
        return WorkerDiedError("; ".join(str(convert_ray_error(*death)) for death in deaths))
