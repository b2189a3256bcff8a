"""Assignment of workers and auxiliary workers to hosts."""

import threading
import time
from dataclasses import dataclass

import ray

from dist_textgraph.cluster.ray_compat import get_available_resources
from dist_textgraph.config.execution import Device
from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerSpec
from dist_textgraph.errors import InputError

NODE_ID_LABEL = "ray.io/node-id"
POLL_SECONDS = 0.25


@dataclass(frozen=True, order=True)
class Host:
    """A Ray node and its total resources."""

    address: str
    node_id: str
    cpu_count: int
    gpu_count: int
    memory_bytes: int

    @property
    def selector(self) -> dict[str, str]:
        """The label selector that pins an actor or a task to this host."""
        return {NODE_ID_LABEL: self.node_id}


FreeResources = dict[Host, dict[str, int]]
"""The unreserved "CPU" and "GPU" counts of each host."""


@dataclass(frozen=True)
class Placement:
    hosts: tuple[Host, ...]
    """The host of each worker."""
    uses_gpus: bool
    auxiliary_hosts: tuple[Host, ...]
    """The host of each auxiliary worker."""
    auxiliary_uses_gpus: bool

    def find_lost_hosts(self) -> list[Host]:
        """Return the dead hosts among `hosts`. `ActorPool` relocates auxiliary workers itself."""
        return sorted(set(self.hosts) - set(list_live_hosts()))


def get_local_node_selector() -> dict[str, str]:
    """Return the label selector that pins an actor to the caller's host."""
    return {NODE_ID_LABEL: ray.get_runtime_context().get_node_id()}


def list_live_hosts() -> list[Host]:
    return sorted(
        Host(
            node["NodeManagerAddress"],
            node["NodeID"],
            *(int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU", "memory")),
        )
        for node in ray.nodes()
        if node["Alive"]
    )


def schedule_workers(
    worker_count: int,
    device: Device,
    auxiliary: AuxiliaryWorkerSpec,
    timeout_seconds: float,
    stop_event: threading.Event,
) -> Placement:
    """Assign a free CPU to each worker and auxiliary worker, and a GPU if it uses one.

    Nodes may still be joining, so retry for `timeout_seconds` before raising `InputError`.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return _create_placement(worker_count, device, auxiliary)
        except InputError:
            if time.monotonic() >= deadline or stop_event.wait(POLL_SECONDS):
                raise


def spread_over_hosts(worker_count: int, capacities: dict[Host, int]) -> list[Host]:
    """Assign up to `worker_count` workers round-robin, largest capacity first, within capacity."""
    slots = sorted(
        (round_index, -capacity, host)
        for host, capacity in capacities.items()
        for round_index in range(capacity)
    )
    return sorted(host for *_, host in slots[:worker_count])


def _create_placement(
    worker_count: int, device: Device, auxiliary: AuxiliaryWorkerSpec
) -> Placement:
    available = get_available_resources()
    free_resources = {
        host: {name: int(available.get(host.node_id, {}).get(name, 0)) for name in ("CPU", "GPU")}
        for host in list_live_hosts()
    }
    gpu_count = sum(host.gpu_count for host in free_resources)
    uses_gpus = device == "cuda" or (device == "auto" and gpu_count >= worker_count)
    hosts = _reserve_resources(free_resources, "workers", worker_count, worker_count, uses_gpus)

    auxiliary_uses_gpus = auxiliary.device == "cuda" or (auxiliary.device == "auto" and uses_gpus)
    auxiliary_hosts = _reserve_resources(
        free_resources,
        f"further {auxiliary.role}(s)",
        auxiliary.min_count,
        auxiliary.max_count,
        auxiliary_uses_gpus,
        auxiliary.error_hint if auxiliary_uses_gpus else "",
    )
    if len(auxiliary_hosts) < auxiliary.max_count and not auxiliary.min_count:
        auxiliary_hosts = ()  # a partial pool is slower than running its tasks on the workers
    return Placement(hosts, uses_gpus, auxiliary_hosts, auxiliary_uses_gpus)


def _reserve_resources(
    free_resources: FreeResources,
    process_name: str,
    min_count: int,
    max_count: int,
    uses_gpus: bool,
    error_hint: str = "",
) -> tuple[Host, ...]:
    """Return the hosts of up to `max_count` processes, and deduct them from `free_resources`."""
    names = ("CPU", "GPU") if uses_gpus else ("CPU",)
    capacities = {host: min(free[name] for name in names) for host, free in free_resources.items()}
    hosts = spread_over_hosts(max_count, capacities)
    if len(hosts) < min_count:
        raise InputError(
            f"{min_count} {process_name} need one {' and one '.join(names)} each, "
            f"and Ray has free: {_describe_resources(names, free_resources)}{error_hint}"
        )
    for host in hosts:
        for name in names:
            free_resources[host][name] -= 1
    return tuple(hosts)


def _describe_resources(names: tuple[str, ...], free_resources: FreeResources) -> str:
    descriptions = []
    for host, free in free_resources.items():
        totals = {"CPU": host.cpu_count, "GPU": host.gpu_count}
        counts = ", ".join(f"{free[name]} of {totals[name]} {name}s" for name in names)
        descriptions.append(f"{counts} on {host.address}")
    return "; ".join(descriptions)
