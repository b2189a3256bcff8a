"""`WorkerEntrypoint`: the code that runs in each Ray Train worker."""

import logging
import pickle
import traceback
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from logging.handlers import QueueHandler
from typing import Any

import ray
import torch
import torch.distributed as dist
from ray import cloudpickle
from ray.exceptions import RayTaskError
from ray.train.torch import get_device

from dist_textgraph.cluster.actor_pool import ActorPool
from dist_textgraph.cluster.environment import apply_environment
from dist_textgraph.cluster.failures import WorkerDiedError
from dist_textgraph.cluster.job_coordinator import (
    EventMessage,
    FailureMessage,
    LogMessage,
    Message,
    ResultMessage,
    WorkerRegistration,
    WorkerStartedMessage,
)
from dist_textgraph.cluster.machine import LOOPBACK
from dist_textgraph.cluster.placement import Host
from dist_textgraph.config.execution import Device
from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerPool
from dist_textgraph.distributed.process_group import (
    STARTUP_TIMEOUT_SECONDS,
    ProcessGroupSpec,
    create_store_listener,
    join_process_group,
)
from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.errors import InputError, JobError
from dist_textgraph.monitoring.events import register_listener
from dist_textgraph.runtime.devices import diagnose_cuda

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RayWorkerContext(WorkerContext):
    job_name: str
    """Unique among all jobs."""
    hosts: tuple[Host, ...]
    """The host of each rank. The ranks of one host are consecutive."""
    coordinator: Any
    """The `JobCoordinator` actor."""
    auxiliary_pool: ActorPool

    def open_auxiliary_workers(self) -> AbstractContextManager[AuxiliaryWorkerPool | None]:
        return self.auxiliary_pool if self.auxiliary_pool.hosts else nullcontext()


@dataclass(frozen=True, kw_only=True)
class WorkerEntrypoint:
    """Joins the process group, runs the job, and sends its output to the `JobCoordinator`."""

    job_name: str
    pickled_job: bytes
    coordinator: Any
    thread_counts: Mapping[Host, int]
    """The threads of each worker, for every host that has workers."""
    device: Device
    """The requested device, or "cpu" if the workers reserve no GPUs."""
    auxiliary_pool: ActorPool
    environment: Mapping[str, str]
    log_level: int

    def run_job(self) -> None:
        apply_environment(self.environment)
        # A worker's output is hidden, so its log records are sent to the driver.
        package_log = logging.getLogger("dist_textgraph")
        package_log.addHandler(QueueHandler(self))  # type: ignore[arg-type]
        package_log.setLevel(self.log_level)

        rank = ray.train.get_context().get_world_rank()
        node_id = ray.get_runtime_context().get_node_id()
        (host,) = (host for host in self.thread_counts if host.node_id == node_id)
        name = f"worker {rank} on {host.address}"
        try:
            context = self._join_workers(rank, host, name)
            torch.set_num_threads(context.thread_count)
            with register_listener(self._emit_event):
                result = pickle.loads(self.pickled_job)(context)
            if rank == 0:
                self._post_message(ResultMessage(cloudpickle.dumps(result)))
        except BaseException as error:
            cause = error
            if _is_connection_error(error):
                cause = WorkerDiedError(f"{name} cannot communicate with another worker: {error}")
            failure = RayTaskError("job", traceback.format_exc(), cause, proctitle=name)
            self._post_message(FailureMessage(name, failure.to_bytes()))
            # This makes Train stop the other workers. `cause` itself may not be picklable.
            raise JobError(f"{name} failed") from None

    def put_nowait(self, record: logging.LogRecord) -> None:
        """The only method that `QueueHandler` calls on its queue."""
        self._post_message(LogMessage(record))

    def _join_workers(self, rank: int, host: Host, name: str) -> RayWorkerContext:
        address = host.address if len(self.thread_counts) > 1 else LOOPBACK
        listener = create_store_listener(address) if rank == 0 else None
        store_port = listener.getsockname()[1] if listener else 0
        cuda_error = None if self.device == "cpu" else diagnose_cuda()
        workers = self._register_worker(
            rank, WorkerRegistration(name, host, address, store_port, cuda_error)
        )
        device = str(get_device()) if should_use_cuda(self.device, workers, rank) else "cpu"
        spec = ProcessGroupSpec([worker.address for worker in workers], workers[0].store_port)
        join_process_group(spec, rank, device, listener)
        self._post_message(WorkerStartedMessage([worker.name for worker in workers]))

        stop_request = self.coordinator.wait_for_stop_request.remote()
        return RayWorkerContext(
            rank=rank,
            world_size=len(workers),
            device=device,
            thread_count=self.thread_counts[host],
            emit=self._emit_event,
            is_stopping=lambda: bool(ray.wait([stop_request], timeout=0)[0]),
            job_name=self.job_name,
            hosts=tuple(worker.host for worker in workers),
            coordinator=self.coordinator,
            auxiliary_pool=self.auxiliary_pool,
        )

    def _register_worker(
        self, rank: int, registration: WorkerRegistration
    ) -> list[WorkerRegistration]:
        """Return the registrations of all ranks."""
        workers = ray.get(
            self.coordinator.register_worker.remote(rank, registration, STARTUP_TIMEOUT_SECONDS)
        )
        if missing_ranks := [index for index, worker in enumerate(workers) if worker is None]:
            raise JobError(
                f"ranks {missing_ranks} did not start within {STARTUP_TIMEOUT_SECONDS} s"
            )
        return workers

    def _emit_event(self, event: Any) -> None:
        self._post_message(EventMessage(cloudpickle.dumps(event)))

    def _post_message(self, message: Message) -> None:
        ray.get(self.coordinator.post_message.remote(message))  # blocking preserves the order


def should_use_cuda(device: Device, workers: Sequence[WorkerRegistration], rank: int) -> bool:
    """Return whether all workers can use their GPUs. If one cannot, rank 0 logs the reason."""
    for worker in workers:
        if worker.cuda_error:
            reason = f"in {worker.name}, {worker.cuda_error}"
            if device == "cuda":
                raise InputError(f"the device is cuda, but {reason}")
            if rank == 0:
                log.warning("Using the CPU, because %s", reason)
            return False
    return device != "cpu"


def _is_connection_error(error: BaseException) -> bool:
    """The other workers see a lost host as such an error long before Ray marks it dead.

    Gloo raises a plain `RuntimeError`, so its message is matched.
    """
    return isinstance(error, dist.DistError) or "gloo/transport" in str(error)
