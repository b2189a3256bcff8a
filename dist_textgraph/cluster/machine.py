"""The resources of the machine that this process runs on, and a job's files on it."""

import os
import shutil
import tempfile
from pathlib import Path

from dist_textgraph.errors import InputError

LOOPBACK = "127.0.0.1"
SHARED_MEMORY = Path("/dev/shm")


def count_usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def require_shared_memory(required_bytes: int, host_name: str) -> None:
    """Raise `InputError` if /dev/shm is too small. Overfilling it causes only a bus error."""
    if not SHARED_MEMORY.is_dir():
        return
    if (free_bytes := shutil.disk_usage(SHARED_MEMORY).free) < required_bytes:
        raise InputError(
            f"{SHARED_MEMORY} on {host_name} has {free_bytes / 1e6:,.0f} MB free and the job needs "
            f"{required_bytes / 1e6:,.0f} MB: enlarge it (Docker: --shm-size; Kubernetes: an "
            "emptyDir with medium Memory)"
        )


def create_scratch_directory(job_name: str) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"{job_name}-")


def unlink_shared_memory(job_name: str) -> None:
    """Unlink the job's segments. The kernel frees each when the last process unmaps it."""
    for segment in SHARED_MEMORY.glob(f"*{job_name}*"):
        segment.unlink(missing_ok=True)


def remove_job_resources(job_name: str) -> None:
    """Remove the shared memory and scratch directories that the job's killed processes left."""
    unlink_shared_memory(job_name)
    for directory in Path(tempfile.gettempdir()).glob(f"{job_name}-*"):
        shutil.rmtree(directory, ignore_errors=True)
