"""The peak resident memory of a job's processes, by role."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

POLL_INTERVAL_SECONDS = 0.5
ROLES_BY_ACTOR_CLASS = {
    "PoolActor": "build actor",
    "RayTrainWorker": "worker",
    "GraphServer": "graph server",
}


def read_peak_bytes(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        return sum(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


@contextmanager
def monitor_peak_memory(
    list_processes: Callable[[], Iterable[psutil.Process]], driver_pid: int | None = None
) -> Iterator[Counter[str]]:
    """Yield a mapping, updated during the block, from each role to its largest process's bytes."""
    peak_bytes, stop_event = Counter[str](), threading.Event()

    def record_peak(process: psutil.Process) -> None:
        with suppress(psutil.Error, OSError):
            role = "driver" if process.pid == driver_pid else _get_actor_role(process)
            peak_bytes[role] = max(peak_bytes[role], read_peak_bytes(process.pid))

    def poll_processes() -> None:
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            with suppress(psutil.Error):
                for process in list_processes():
                    record_peak(process)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(poll_processes)
        try:
            yield peak_bytes
        finally:
            stop_event.set()


def _get_actor_role(process: psutil.Process) -> str:
    title = " ".join(process.cmdline()[:1])
    return next((role for name, role in ROLES_BY_ACTOR_CLASS.items() if name in title), "other")
