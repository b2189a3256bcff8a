"""`Executor`, the interface through which the pipeline runs work, and its in-process version."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from dist_textgraph.distributed.worker_context import WorkerContext
from dist_textgraph.runtime.cancellation import cancellation_event
from dist_textgraph.utils.typing import Item, Result

WorkerJob = Callable[[WorkerContext], Result]


class Executor(ABC):
    """A fixed number of workers. Tasks, jobs, events and results must be picklable."""

    worker_count: int

    host_memory_per_worker: int
    """Bytes of host memory for each worker."""

    gpu_memory_per_worker: int | None
    """Bytes of GPU memory for each worker, or None on CPUs or if the size is unknown."""

    @property
    def memory_per_worker(self) -> int:
        """Bytes on the device that holds a worker's tensors."""
        return self.gpu_memory_per_worker or self.host_memory_per_worker

    @abstractmethod
    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run `task` on each item, on any idle worker, and yield the results in item order."""

    @abstractmethod
    def run_on_all_workers(
        self,
        job: WorkerJob[Result],
        on_event: Callable[[Any], None],
        stop_event: threading.Event | None = None,
    ) -> Result:
        """Run `job` on all workers concurrently, and return the result of rank 0.

        If a worker is lost, `job` may be restarted on all of them. `on_event` receives what they
        pass to `WorkerContext.emit`, and `stop_event` drives `WorkerContext.is_stopping`.
        """


@dataclass
class LocalExecutor(Executor):
    """One worker in this process. `map` uses threads, as Arrow and the kernels release the GIL."""

    device: str
    thread_count: int
    host_memory_per_worker: int
    gpu_memory_per_worker: int | None = None
    worker_count: int = 1

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        cancelled = threading.Event()
        with ThreadPoolExecutor(
            self.thread_count, "task", initializer=cancellation_event.set, initargs=(cancelled,)
        ) as pool:
            try:
                yield from pool.map(task, items)
            finally:
                cancelled.set()

    def run_on_all_workers(
        self,
        job: WorkerJob[Result],
        on_event: Callable[[Any], None],
        stop_event: threading.Event | None = None,
    ) -> Result:
        is_stopping = (stop_event or threading.Event()).is_set
        return job(
            WorkerContext(0, 1, self.device, self.thread_count, on_event, is_stopping=is_stopping)
        )
