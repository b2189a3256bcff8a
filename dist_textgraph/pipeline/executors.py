"""Creation of the executor that a job's settings require."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numba

from dist_textgraph.config.settings import Settings
from dist_textgraph.distributed.executor import Executor, LocalExecutor
from dist_textgraph.errors import InputError
from dist_textgraph.models.registry import get_model_spec
from dist_textgraph.runtime.devices import resolve_local_device
from dist_textgraph.runtime.memory import get_free_gpu_memory, get_host_memory
from dist_textgraph.storage.path import StoragePath

if TYPE_CHECKING:
    from dist_textgraph.cluster.ray_executor import RayExecutor


@contextmanager
def start_executor(
    settings: Settings,
    output_directory: StoragePath,
    input_paths: Sequence[StoragePath] = (),
    heavy_tasks: bool = False,
) -> Iterator[Executor]:
    """Yield a `LocalExecutor`, or a `RayExecutor` if `needs_ray(settings)`.

    With `execution.device=auto`, a `LocalExecutor` is on the CPU until `select_local_device`.
    """
    execution = settings.execution
    if not needs_ray(settings):
        device = "cpu" if execution.device == "auto" else resolve_local_device(execution.device)
        thread_count = execution.threads or numba.config.NUMBA_NUM_THREADS
        yield LocalExecutor(device, thread_count, get_host_memory(), get_free_gpu_memory(device))
        return
    with start_ray_executor(settings, output_directory, input_paths, heavy_tasks) as executor:
        yield executor


@contextmanager
def start_ray_executor(
    settings: Settings,
    output_directory: StoragePath,
    input_paths: Sequence[StoragePath] = (),
    heavy_tasks: bool = False,
) -> Iterator["RayExecutor"]:
    """Yield a `RayExecutor`. `open_ray_executor` documents the arguments."""
    execution, spec = settings.execution, get_model_spec(settings.model.name)
    if not find_spec("ray"):
        raise InputError(
            "several workers, refresh actors, the sampled engine and sweeps need Ray: "
            'pip install "dist-textgraph[cluster]"'
        )
    from dist_textgraph.cluster.dgl.shim import require_dgl
    from dist_textgraph.cluster.ray_executor import open_ray_executor

    if spec.get_engine(settings) == "sampled":
        require_dgl()
    with open_ray_executor(
        execution.workers,
        execution.device,
        execution.threads,
        input_paths=[*input_paths, *map(StoragePath.from_url, settings.input_paths)],
        output_directories=[output_directory],
        auxiliary_workers=spec.plan_resources(settings).auxiliary_workers,
        heavy_tasks=heavy_tasks,
        max_restart_count=execution.retries,
        recovery_timeout_seconds=execution.wait_seconds,
    ) as executor:
        yield executor


def needs_ray(settings: Settings) -> bool:
    """Return whether the job needs several workers, graph servers or auxiliary workers."""
    spec = get_model_spec(settings.model.name)
    return (
        settings.execution.workers > 1
        or spec.get_engine(settings) == "sampled"
        or spec.plan_resources(settings).auxiliary_workers.min_count > 0
    )
