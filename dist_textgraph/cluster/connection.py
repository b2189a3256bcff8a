"""Connect to the cluster that the job runs in, or start a private Ray on this machine."""

import fcntl
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray

from dist_textgraph.cluster import ray_compat
from dist_textgraph.cluster.machine import count_usable_cores
from dist_textgraph.errors import InputError

# Ray would otherwise write a token to ~/.ray. It reads the token once per process.
AUTH_TOKEN = secrets.token_hex(32)
CONNECT_TIMEOUT_SECONDS = 10
OBJECT_STORE_BYTES = 2**29  # data goes through storage; only tasks and results go through Ray
TEMP_DIRECTORY_PREFIX = "dtg-"
MAX_TEMP_ROOT_LENGTH = 20  # Ray's socket paths are long, and a socket path is at most 107 bytes


def has_cluster() -> bool:
    """Return whether Ray is initialized or RAY_ADDRESS names a cluster.

    `ray job submit` sets RAY_ADDRESS. To Ray, the value "local" means a new instance.
    """
    return ray.is_initialized() or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def connect_to_cluster() -> Iterator[None]:
    """Connect to RAY_ADDRESS for the duration of the block, unless Ray is initialized."""
    if ray.is_initialized():
        yield
        return
    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS is {address}, but the driver must run on a node of the cluster: "
            "use `ray job submit`, or unset RAY_ADDRESS to run on this machine"
        )
    with ExitStack() as stack:
        try:
            # Ray would retry an unreachable address for minutes.
            if head_address := ray_compat.parse_address(address):
                socket.create_connection(head_address, CONNECT_TIMEOUT_SECONDS).close()
            _init_ray(stack, address=address)
        except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
        yield


@contextmanager
def start_private_ray(min_cpu_count: int, gpu_count: int) -> Iterator[None]:
    """Run a Ray that listens on loopback, contacts no other machine and leaves no files."""
    with ExitStack() as stack:
        temp_directory = stack.enter_context(_create_temp_directory())
        environment = {"RAY_AUTH_TOKEN": AUTH_TOKEN, "RAY_USAGE_STATS_ENABLED": "0"}
        stack.enter_context(patch.dict(os.environ, environment))
        isolation_options = stack.enter_context(ray_compat.isolate_local_ray(temp_directory))
        _init_ray(
            stack,
            address="local",
            num_cpus=max(min_cpu_count, min(ray_compat.detect_cpu_count(), count_usable_cores())),
            num_gpus=gpu_count,
            resources={"TPU": 0},  # Ray looks up a detected TPU in the cloud's metadata
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            **isolation_options,
        )
        yield


@contextmanager
def _create_temp_directory() -> Iterator[str]:
    """Yield a locked directory, after removing the unlocked ones that killed jobs left."""
    root = tempfile.gettempdir()
    root = root if len(root) <= MAX_TEMP_ROOT_LENGTH else "/tmp"
    for session in Path(root).glob(f"{TEMP_DIRECTORY_PREFIX}????????/session_latest"):
        with suppress(OSError), _lock_directory(session.parent):
            shutil.rmtree(session.parent)
    with (
        tempfile.TemporaryDirectory(
            prefix=TEMP_DIRECTORY_PREFIX, dir=root, ignore_cleanup_errors=True
        ) as directory,
        _lock_directory(Path(directory)),
    ):
        yield directory


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _init_ray(stack: ExitStack, **options: Any) -> None:
    """Initialize Ray, and register its shutdown with `stack`."""
    handler = signal.getsignal(signal.SIGTERM)
    stack.callback(_set_sigterm_handler, handler)
    stack.callback(ray.shutdown, wait_for_processes=True)
    ray_compat.init_ray(log_to_driver=False, logging_level=logging.ERROR, **options)
    # Ray has replaced the caller's handler with one that prints a native stack trace.
    _set_sigterm_handler(handler if callable(handler) else lambda signum, _: sys.exit(128 + signum))


def _set_sigterm_handler(handler: Any) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
