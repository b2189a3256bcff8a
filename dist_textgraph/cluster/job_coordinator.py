"""`JobCoordinator`, the actor that connects a job's workers to its driver, and its messages."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from dist_textgraph.cluster.placement import Host
from dist_textgraph.cluster.ray_compat import ping_actor

DRIVER_TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class WorkerRegistration:
    """What a worker tells the others before the process group exists."""

    name: str
    host: Host
    address: str
    store_port: int
    """0 on all ranks but the first."""
    cuda_error: str | None
    """Why the worker cannot use the GPU that it reserved."""


@dataclass(frozen=True)
class WorkerStartedMessage:
    worker_names: list[str]
    """By rank."""


@dataclass(frozen=True)
class EventMessage:
    pickled_event: bytes


@dataclass(frozen=True)
class LogMessage:
    record: logging.LogRecord


@dataclass(frozen=True)
class ResultMessage:
    pickled_result: bytes


@dataclass(frozen=True)
class FailureMessage:
    process_name: str
    serialized_error: bytes
    """From `RayError.to_bytes`, which also handles exceptions that cannot be pickled."""


Message = WorkerStartedMessage | EventMessage | LogMessage | ResultMessage | FailureMessage


class JobCoordinator:
    """Queues messages for the driver, is the workers' rendezvous, and owns the job's servers.

    An actor dies with its owner, so a server owned by a worker would appear to fail with it.
    """

    def __init__(self, world_size: int) -> None:
        self.messages: list[Message] = []
        self.has_messages = asyncio.Event()
        self.last_collect_time = time.monotonic()
        self.registrations: list[WorkerRegistration | None] = [None] * world_size
        self.all_registered = asyncio.Event()
        self.stop_requested = asyncio.Event()
        self.servers: list[Any] = []

    async def register_worker(
        self, rank: int, registration: WorkerRegistration, timeout_seconds: float
    ) -> list[WorkerRegistration | None]:
        """Return every rank's `registration`, with None for those missing after the timeout."""
        self.registrations[rank] = registration
        if None not in self.registrations:
            self.all_registered.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.all_registered.wait(), timeout_seconds)
        return self.registrations

    async def post_message(self, message: Message) -> None:
        """Queue `message`. Block while the driver is suspended, as another job may own its run."""
        while time.monotonic() - self.last_collect_time > DRIVER_TIMEOUT_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
        self.messages.append(message)
        self.has_messages.set()

    async def collect_messages(self, timeout_seconds: float) -> list[Message]:
        """Remove and return the queued messages, waiting up to `timeout_seconds` for one."""
        self.last_collect_time = time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.has_messages.wait(), timeout_seconds)
        self.has_messages.clear()
        messages, self.messages = self.messages, []
        return messages

    async def request_stop(self) -> None:
        """Ask the workers to save a checkpoint and exit."""
        self.stop_requested.set()

    async def wait_for_stop_request(self) -> None:
        await self.stop_requested.wait()

    async def create_server(self, server_class: type, host: Host, *arguments: Any) -> Any:
        """Return a new actor on `host`. It reserves no CPU, as the workers may reserve them all."""
        actor_class = ray.remote(num_cpus=0, label_selector=host.selector)(server_class)
        self.servers.append(actor_class.remote(*arguments))
        return self.servers[-1]

    async def run_server(self, server: Any, process_name: str) -> None:
        """Run `server` until its clients disconnect, and report to the driver if it fails."""
        try:
            await server.serve_clients.remote()
        except RayError as error:
            await self.post_message(FailureMessage(process_name, error.to_bytes()))
        ray.kill(server)

    async def kill_servers(self) -> None:
        """Return when all servers are dead, so that none writes a file after the cleanup."""
        for server in self.servers:
            ray.kill(server)
            with suppress(RayError):
                while True:
                    await ping_actor(server)
