"""`RayExecutor`: an actor pool for `map`, and Ray Train for `run_on_all_workers`."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dist_textgraph.cluster.actor_pool import ActorPool
from dist_textgraph.cluster.connection import connect_to_cluster, has_cluster, start_private_ray
from dist_textgraph.cluster.failures import WorkerDiedError
from dist_textgraph.cluster.placement import Host, Placement, schedule_workers
from dist_textgraph.cluster.preflight import HostResources, inspect_hosts
from dist_textgraph.config.execution import Device
from dist_textgraph.distributed.auxiliary_workers import NO_AUXILIARY_WORKERS, AuxiliaryWorkerSpec
from dist_textgraph.distributed.executor import Executor, WorkerJob
from dist_textgraph.errors import InputError, JobError
from dist_textgraph.monitoring.events import RestartEvent, publish_event
from dist_textgraph.runtime.devices import resolve_local_device
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.utils.typing import Item, Result

CLUSTER_TIMEOUT_SECONDS = 30  # for the nodes of a cluster to join
PRIVATE_RAY_TIMEOUT_SECONDS = 5  # for a private Ray to report its resources

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class RayExecutor(Executor):
    """Workers on a Ray cluster. `open_ray_executor` creates one and documents the arguments."""

    worker_count: int
    device: Device
    thread_count: int | None
    input_paths: Sequence[StoragePath]
    output_directories: Sequence[StoragePath]
    auxiliary_workers: AuxiliaryWorkerSpec
    heavy_tasks: bool
    max_restart_count: int
    allocation_timeout_seconds: float
    recovery_timeout_seconds: float

    restart_count: int = field(default=0, init=False)
    pool: ActorPool = field(default_factory=lambda: ActorPool(()), init=False)
    placement: Placement = field(init=False)

    thread_counts: Mapping[Host, int] = field(init=False)
    """The threads of each worker on a host."""

    auxiliary_pool: ActorPool = field(init=False)
    """Not started here: the worker that opens it starts and owns its actors."""

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return self.pool.map(task, items)

    def run_on_all_workers(
        self,
        job: WorkerJob[Result],
        on_event: Callable[[Any], None],
        stop_event: threading.Event | None = None,
    ) -> Result:
        # Ray Train and torch take seconds to import, and building a graph needs neither.
        from dist_textgraph.cluster.worker_group import run_worker_group

        stop_event, initial_restart_count = stop_event or threading.Event(), self.restart_count

        def run_attempt() -> Result:
            if self.restart_count > initial_restart_count or self.placement.find_lost_hosts():
                self._reallocate_workers(stop_event)
            self.pool.stop_actors()
            return run_worker_group(
                job,
                on_event,
                stop_event,
                placement=self.placement,
                thread_counts=self.thread_counts,
                device=self.device,
                auxiliary_pool=self.auxiliary_pool,
            )

        return self.call_with_restarts(run_attempt, stop_event)

    def call_with_restarts(
        self, run_attempt: Callable[[], Result], stop_event: threading.Event
    ) -> Result:
        """Call `run_attempt` again after a `WorkerDiedError`, up to `max_restart_count` times.

        A graph server accepts its clients only once, so all processes restart if one is lost.
        """
        while True:
            try:
                return run_attempt()
            except WorkerDiedError as error:
                if self.restart_count == self.max_restart_count or stop_event.is_set():
                    raise
                self.restart_count += 1
                log.warning(
                    "Restart %d of %d, as %s", self.restart_count, self.max_restart_count, error
                )
                publish_event(RestartEvent("trainers"))

    def allocate_workers(self, timeout_seconds: float, stop_event: threading.Event) -> None:
        """Choose hosts, check them, and divide their cores and memory among the workers."""
        while True:
            self.pool.stop_actors()
            self.placement = placement = schedule_workers(
                self.worker_count, self.device, self.auxiliary_workers, timeout_seconds, stop_event
            )
            auxiliary_only_hosts = sorted(set(placement.auxiliary_hosts) - set(placement.hosts))
            self.pool = self._create_pool([*placement.hosts, *auxiliary_only_hosts])
            resources = inspect_hosts(
                self.pool, placement.uses_gpus, self.input_paths, self.output_directories
            )
            if not placement.find_lost_hosts():  # Ray lists a dead host as alive for a while
                return self._divide_resources(resources)

    def _reallocate_workers(self, stop_event: threading.Event) -> None:
        timeout_seconds = max(self.recovery_timeout_seconds, self.allocation_timeout_seconds)
        try:
            self.allocate_workers(timeout_seconds, stop_event)
        except InputError as error:  # the same settings were valid before the failure
            raise JobError(f"the job cannot restart: {error}") from error

    def _divide_resources(self, resources: Mapping[Host, HostResources]) -> None:
        placement, auxiliary = self.placement, self.auxiliary_workers
        worker_counts = Counter(placement.hosts)
        auxiliary_counts = Counter(placement.auxiliary_hosts)

        def compute_thread_counts(process_counts: Counter[Host]) -> dict[Host, int]:
            concurrent_counts = (
                worker_counts + auxiliary_counts if auxiliary.is_overlapped else process_counts
            )
            return {
                host: self.thread_count
                or max(
                    min(host.cpu_count, resources[host].core_count) // concurrent_counts[host], 1
                )
                for host in process_counts
            }

        self.thread_counts = compute_thread_counts(worker_counts)
        self.host_memory_per_worker = min(
            host.memory_bytes // count for host, count in worker_counts.items()
        )
        gpu_sizes = (resources[host].gpu_memory_bytes for host in worker_counts)
        self.gpu_memory_per_worker = min(filter(None, gpu_sizes), default=None)
        if self.heavy_tasks:
            self.pool.stop_actors()
            self.pool.thread_counts = self.thread_counts
            self.pool.device = self.device if placement.uses_gpus else "cpu"
        self.auxiliary_pool = self._create_pool(
            placement.auxiliary_hosts,
            role=auxiliary.role,
            device=auxiliary.device if placement.auxiliary_uses_gpus else "cpu",
            thread_counts=compute_thread_counts(auxiliary_counts),
        )

    def _create_pool(self, hosts: Sequence[Host], **options: Any) -> ActorPool:
        return ActorPool(
            hosts,
            max_replacement_count=self.max_restart_count,
            start_timeout_seconds=self.recovery_timeout_seconds,
            **options,
        )


@contextmanager
def open_ray_executor(
    worker_count: int,
    device: Device,
    thread_count: int | None,
    *,
    input_paths: Sequence[StoragePath] = (),
    output_directories: Sequence[StoragePath] = (),
    auxiliary_workers: AuxiliaryWorkerSpec = NO_AUXILIARY_WORKERS,
    heavy_tasks: bool = False,
    max_restart_count: int = 0,
    recovery_timeout_seconds: float = 0,
) -> Iterator[RayExecutor]:
    """Yield an executor on the cluster at RAY_ADDRESS, or else on a private Ray on this machine.

    `thread_count` is per worker and auxiliary worker; None divides each host's cores evenly.
    Every host must read `input_paths` (files, directories or globs) and share `output_directories`.
    With `heavy_tasks`, a task of `map` gets a worker's threads and GPU instead of one core.
    After a failure, the job waits up to `recovery_timeout_seconds` for free resources.
    """
    if has_cluster():
        session, timeout_seconds = connect_to_cluster(), CLUSTER_TIMEOUT_SECONDS
    else:
        gpu_count = count_local_gpus(worker_count, device)
        if auxiliary_workers.device == "cuda":
            gpu_count = count_local_gpus(auxiliary_workers.min_count, "cuda")
        session = start_private_ray(worker_count + auxiliary_workers.min_count, gpu_count)
        timeout_seconds = PRIVATE_RAY_TIMEOUT_SECONDS
    executor = RayExecutor(
        worker_count=worker_count,
        device=device,
        thread_count=thread_count,
        input_paths=input_paths,
        output_directories=output_directories,
        auxiliary_workers=auxiliary_workers,
        heavy_tasks=heavy_tasks,
        max_restart_count=max_restart_count,
        allocation_timeout_seconds=timeout_seconds,
        recovery_timeout_seconds=recovery_timeout_seconds,
    )
    unset_event = threading.Event()
    with session:
        try:
            executor.call_with_restarts(
                lambda: executor.allocate_workers(timeout_seconds, unset_event), unset_event
            )
            yield executor
        finally:
            executor.pool.stop_actors()


def count_local_gpus(worker_count: int, device: Device) -> int:
    """Return the number of GPUs that torch can use. Ray would also count those that it cannot."""
    if resolve_local_device(device) == "cpu":
        return 0
    import torch

    gpu_count = torch.cuda.device_count()
    if device == "cuda" and gpu_count < worker_count:
        raise InputError(
            f"{worker_count} workers need one GPU each, and this machine has {gpu_count}"
        )
    return gpu_count
