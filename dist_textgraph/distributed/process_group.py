"""Start-up of torch's default process group: Gloo for CPU tensors, and NCCL for CUDA tensors."""

import ipaddress
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import timedelta

import psutil
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store, TCPStore  # `dist` exports them without types

from dist_textgraph.errors import JobError
from dist_textgraph.utils.typing import Result

STARTUP_TIMEOUT_SECONDS = 180
POLL_SECONDS = 0.01
# The driver detects lost workers, so a collective may wait as long as a large partition loads.
COLLECTIVE_TIMEOUT = timedelta(hours=12)


@dataclass(frozen=True)
class ProcessGroupSpec:
    """The arguments of `join_process_group` that are equal on all ranks."""

    addresses: Sequence[str]
    """The IP address at which the other ranks reach each rank."""

    store_port: int
    """The port of rank 0's `create_store_listener`."""

    timeout_seconds: float = STARTUP_TIMEOUT_SECONDS

    def describe_ranks(self, ranks: Sequence[int]) -> str:
        return ", ".join(f"rank {rank} on {self.addresses[rank]}" for rank in ranks)


def create_store_listener(address: str) -> socket.socket:
    """Listen on a free port of `address`. By itself, torch's store listens on every interface."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, 0), family=family)


def join_process_group(
    spec: ProcessGroupSpec, rank: int, device: str, listener: socket.socket | None
) -> None:
    """Initialize the default process group. Rank 0 passes its store `listener`.

    Raise `JobError`, naming the missing ranks, if they are not all connected within
    `spec.timeout_seconds`, and `dist.DistNetworkError` if this rank fails to connect.
    """
    startup = _Startup(spec, rank, time.monotonic() + spec.timeout_seconds)
    select_network_interface(spec.addresses[rank])
    store = startup.connect_store(listener)
    startup.run_step(
        "connect with Gloo",
        lambda: dist.init_process_group(
            "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl",
            store=store,
            rank=rank,
            world_size=len(spec.addresses),
            timeout=COLLECTIVE_TIMEOUT,
        ),
    )
    if device != "cpu":
        torch.cuda.set_device(device)
        if len(spec.addresses) > 1:
            startup.run_step("connect with NCCL", lambda: _connect_nccl(device))


def select_network_interface(address: str) -> None:
    """Make Gloo and NCCL use the interface that has `address`.

    Gloo would use the address of the host name, and NCCL the first interface by its own order;
    peers may reach neither. A variable that is already set is kept, unless `address` is loopback.
    """
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            # Without "=", NCCL matches the name as a prefix.
            variables = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
            for name, value in variables.items():
                if name not in os.environ or ipaddress.ip_address(address).is_loopback:
                    os.environ[name] = value
            return


def _connect_nccl(device: str) -> None:
    """NCCL connects at its first collective."""
    torch.cuda.set_device(device)  # the current device is per thread
    probe = torch.ones(1, device=device)
    dist.all_reduce(probe)
    probe.item()


@dataclass
class _Startup:
    """Runs one rank's start-up steps against a deadline, and records each in the store.

    A step runs in a daemon thread, because a blocked connection attempt cannot be interrupted.
    """

    spec: ProcessGroupSpec
    rank: int
    deadline: float
    status_store: Store = field(init=False)

    def connect_store(self, listener: socket.socket | None) -> Store:
        address, port = self.spec.addresses[0], self.spec.store_port
        step = f"reach the store at {address}:{port}"

        def connect() -> Store:
            store = TCPStore(
                address,
                port,
                is_master=self.rank == 0,
                wait_for_workers=False,
                master_listen_fd=listener.detach() if listener else None,
            )
            # A blocking call holds its connection's lock, so the status needs a second one.
            self.status_store = TCPStore(address, port, wait_for_workers=False)
            return store

        store = self._call_before_deadline(step, connect)
        if store is None:
            raise self._create_timeout_error(step, [self.rank])
        self.run_step(step, lambda: None)
        return store

    def run_step(self, step: str, action: Callable[[], object]) -> None:
        """Call `action`, then wait until every rank has completed `step`."""
        keys = [f"startup/{step}/{rank}" for rank in range(len(self.spec.addresses))]

        def run_and_record() -> None:
            action()
            self.status_store.set(keys[self.rank], "")

        self._call_before_deadline(step, run_and_record)
        while not self.status_store.check(keys):
            if time.monotonic() > self.deadline:
                ranks = [
                    rank for rank, key in enumerate(keys) if not self.status_store.check([key])
                ]
                if ranks:
                    raise self._create_timeout_error(step, ranks)
            time.sleep(POLL_SECONDS)

    def _call_before_deadline(self, step: str, action: Callable[[], Result]) -> Result | None:
        """Return the result of `action`, or None if it is still running at the deadline."""
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(action())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="process-group-startup", daemon=True).start()
        if wait([future], self.deadline - time.monotonic()).not_done:
            return None
        if error := future.exception():
            rank_name = self.spec.describe_ranks([self.rank])
            raise dist.DistNetworkError(f"{rank_name} failed to {step}: {error}") from error
        return future.result()

    def _create_timeout_error(self, step: str, ranks: Sequence[int]) -> JobError:
        return JobError(
            f"{self.spec.describe_ranks(ranks)} did not {step} within "
            f"{self.spec.timeout_seconds:g} s: check that the hosts reach each other on all ports, "
            "or set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME on each host"
        )
