"""The amount of host memory and GPU memory that a process may use."""

import os
import subprocess
import sys
from pathlib import Path

import psutil

from dist_textgraph.runtime import gpu_probe

CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
PROBE_TIMEOUT_SECONDS = 20


def get_host_memory() -> int:
    """Return the smallest of physical memory, the cgroup's limit and RLIMIT_DATA, in bytes."""
    limits = [psutil.virtual_memory().total]
    if CGROUP_MEMORY_LIMIT.exists() and (limit := CGROUP_MEMORY_LIMIT.read_text().strip()) != "max":
        limits.append(int(limit))
    if psutil.LINUX:
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_DATA)[0])
    return min(limit for limit in limits if limit > 0)


def get_free_gpu_memory(device: str) -> int | None:
    """Return the free bytes on `device`, or None if it is the CPU."""
    if device == "cpu":
        return None
    import torch

    return torch.cuda.mem_get_info(device)[0]


def probe_gpu_memory(visible_devices: str | None) -> int | None:
    """Return the bytes of the smallest GPU under CUDA_VISIBLE_DEVICES=`visible_devices`, if any.

    The probe is a subprocess, because CUDA reads that variable only once in a process. Unlike
    torch, it needs no slow import and no CUDA context.
    """
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": visible_devices or ""}
    if visible_devices is None:
        del environment["CUDA_VISIBLE_DEVICES"]
    command = [sys.executable, "-I", "-S", gpu_probe.__file__]
    try:
        output = subprocess.check_output(command, env=environment, timeout=PROBE_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    return min(map(int, output.split()), default=None)
