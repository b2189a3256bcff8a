"""The checks that run on every host before work starts."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dist_textgraph.cluster import environment, machine
from dist_textgraph.cluster.actor_pool import ActorPool
from dist_textgraph.cluster.placement import Host
from dist_textgraph.errors import InputError
from dist_textgraph.runtime.memory import probe_gpu_memory
from dist_textgraph.storage.path import StoragePath

RESPONSE_TIMEOUT_SECONDS = 60
# A graph server checks its own, larger requirement later. NCCL also keeps buffers in /dev/shm.
CPU_SHARED_MEMORY_BYTES = 2**24
GPU_SHARED_MEMORY_BYTES = 2**28


@dataclass(frozen=True)
class HostResources:
    core_count: int
    gpu_memory_bytes: int | None
    """The size of the smallest GPU that Ray may assign, if the job uses GPUs and it is known."""


def inspect_hosts(
    pool: ActorPool,
    uses_gpus: bool,
    input_paths: Sequence[StoragePath],
    output_directories: Sequence[StoragePath],
) -> dict[Host, HostResources]:
    """Return the resources of the pool's hosts.

    Raise `InputError` unless each host can read `input_paths` and shares `output_directories`.
    """
    with ExitStack() as stack:
        probe_files = [
            (directory, stack.enter_context(_create_probe_file(directory, "the driver")))
            for directory in output_directories
        ]
        # If the driver cannot find an input either, its reader reports a more specific error.
        visible_inputs = [path for path in input_paths if _is_visible(path, "the driver")]
        task = partial(_inspect_host, uses_gpus, visible_inputs, probe_files)
        return pool.run_on_each_host(task, RESPONSE_TIMEOUT_SECONDS)


def _inspect_host(
    uses_gpus: bool,
    input_paths: list[StoragePath],
    probe_files: list[tuple[StoragePath, StoragePath]],
    host: Host,
) -> HostResources:
    shared_memory_bytes = GPU_SHARED_MEMORY_BYTES if uses_gpus else CPU_SHARED_MEMORY_BYTES
    machine.require_shared_memory(shared_memory_bytes, host.address)
    process_name = f"host {host.address}"
    for path, expected_file in [(path, path) for path in input_paths] + probe_files:
        if not _is_visible(expected_file, process_name):
            raise InputError(
                f"{process_name} does not share {path} with the driver: "
                "use storage that every host reaches, such as S3 or a network file system"
            )
    for directory, _ in probe_files:
        with _create_probe_file(directory, process_name):
            pass
    gpu_memory = probe_gpu_memory(environment.INHERITED_VISIBLE_DEVICES) if uses_gpus else None
    return HostResources(machine.count_usable_cores(), gpu_memory)


def _is_visible(path: StoragePath, process_name: str) -> bool:
    try:
        return path.exists() or bool(path.fs.glob(path.path))
    except Exception as error:  # each file system has its own exception types
        raise InputError(f"{process_name} cannot read {path}: {error}") from error


@contextmanager
def _create_probe_file(directory: StoragePath, process_name: str) -> Iterator[StoragePath]:
    """Yield a new file in `directory`, then remove it and any directories created for it."""
    probe_file = directory / f".probe-{uuid.uuid4().hex}"
    parents = Path(probe_file.path).parents if probe_file.is_local else ()
    created_directories = [parent for parent in parents if not parent.exists()]
    try:
        probe_file.write_bytes(b"probe")
    except Exception as error:
        raise InputError(f"{process_name} cannot write to {directory}: {error}") from error
    try:
        yield probe_file
    finally:
        probe_file.remove()
        with suppress(OSError):
            for parent in created_directories:
                parent.rmdir()
