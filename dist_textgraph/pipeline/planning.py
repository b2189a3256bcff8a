"""Decisions that depend on the graph's size: the device, the engine and the baseline."""

import logging
from dataclasses import replace

from dist_textgraph.config.settings import Settings
from dist_textgraph.config.train import Engine
from dist_textgraph.distributed.executor import Executor, LocalExecutor
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.registry import BASELINE, get_model_spec
from dist_textgraph.runtime.devices import count_gpus, resolve_local_device
from dist_textgraph.runtime.memory import get_free_gpu_memory

GPU_STARTUP_SECONDS = 10  # the CUDA context, and compiling and checking the Triton kernels
USABLE_MEMORY_FRACTION = 0.8
BYTES_PER_GB = 1e9
# The peak for each directed edge: the loaded blocks and their CSR matrix, or a starting server.
HOST_BYTES_PER_EDGE: dict[Engine, int] = {"exact": 16, "sampled": 30}

log = logging.getLogger(__name__)


def get_memory_budget(executor: Executor) -> float:
    """Return the bytes on each worker for models whose features are built on the host."""
    return USABLE_MEMORY_FRACTION * min(executor.memory_per_worker, executor.host_memory_per_worker)


def select_local_device(settings: Settings, graph: StoredGraph, executor: Executor) -> Executor:
    """With `execution.device=auto`, move an in-process worker to a GPU if that should save time.

    A job that stays on the CPU creates no CUDA context.
    """
    if not isinstance(executor, LocalExecutor) or settings.execution.device != "auto":
        return executor
    plan = get_model_spec(settings.model.name).plan_resources(settings)
    if plan.estimate_cpu_seconds(graph, executor.thread_count) > GPU_STARTUP_SECONDS:
        device = resolve_local_device("auto")
        return replace(executor, device=device, gpu_memory_per_worker=get_free_gpu_memory(device))
    if count_gpus():
        log.info(
            "Device: cpu, as a GPU would save less time than it takes to start. "
            "Pass --device cuda to use it"
        )
    return executor


def resolve_engine(settings: Settings, graph: StoredGraph, executor: Executor) -> Settings:
    """If a graph model has no `train.engine`, choose the exact engine when it fits in memory."""
    spec = get_model_spec(settings.model.name)
    if settings.train.engine or not spec.inputs.corpus_graph:
        return settings
    required_bytes = spec.plan_resources(settings).estimate_memory(graph, executor.worker_count)
    fits_device = required_bytes < USABLE_MEMORY_FRACTION * executor.memory_per_worker
    engine: Engine = "exact" if fits_device else "sampled"
    log.info(
        "Engine: %s, as the whole graph needs about %.1f GB on each worker, which has %.1f GB",
        engine,
        max(required_bytes / BYTES_PER_GB, 0.1),
        executor.memory_per_worker / BYTES_PER_GB,
    )
    return settings.with_engine(engine)


def check_host_memory(settings: Settings, graph: StoredGraph, executor: Executor) -> None:
    """Warn if the edges, which pass through host memory on their way to a GPU, may not fit there.

    This does not affect the choice of engine, because the sampled one needs more host memory.
    """
    engine = get_model_spec(settings.model.name).get_engine(settings)
    if not engine or executor.gpu_memory_per_worker is None:
        return
    required_bytes = HOST_BYTES_PER_EDGE[engine] * graph.edge_count / executor.worker_count
    if required_bytes >= USABLE_MEMORY_FRACTION * executor.host_memory_per_worker:
        log.warning(
            "Loading the graph needs about %.1f GB of host memory on each worker, which has "
            "%.1f GB: add hosts, or lower text.max_words or graph.max_word_edges",
            required_bytes / BYTES_PER_GB,
            executor.host_memory_per_worker / BYTES_PER_GB,
        )


def should_fit_baseline(settings: Settings, graph: StoredGraph, executor: Executor) -> bool:
    """The baseline is skipped if it could run out of memory, which would lose the trained model."""
    if not settings.model.baseline or get_model_spec(settings.model.name).includes_baseline:
        return False
    required_bytes = BASELINE.plan_resources(settings).estimate_memory(graph, executor.worker_count)
    if required_bytes < get_memory_budget(executor):
        return True
    required_gb = required_bytes / BYTES_PER_GB
    log.warning("Skipping the linear model, which needs %.1f GB on each worker", required_gb)
    return False
