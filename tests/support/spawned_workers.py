"""An executor of spawned processes on loopback, for multi-worker tests that need no Ray."""

import multiprocessing
import os
import signal
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress

from dist_textgraph.distributed.executor import LocalExecutor
from dist_textgraph.distributed.process_group import (
    ProcessGroupSpec,
    create_store_listener,
    join_process_group,
)
from dist_textgraph.distributed.worker_context import WorkerContext

LOOPBACK = "127.0.0.1"
JOB_TIMEOUT_SECONDS = 300


class SpawnedExecutor(LocalExecutor):
    """Runs `map` in this process. Events are delivered after the job has ended."""

    def __init__(self, processes, devices):
        super().__init__(devices[0], 1, 2**34, worker_count=len(devices))
        self.processes, self.devices = processes, devices

    def call_on_ranks(self, function, arguments_by_rank):
        """Return the result of `function` in each process, or raise the first exception."""
        futures = [
            process.submit(function, *arguments)
            for process, arguments in zip(self.processes, arguments_by_rank, strict=True)
        ]
        completed, _ = wait(futures, JOB_TIMEOUT_SECONDS, FIRST_EXCEPTION)
        for future in completed:
            future.result()
        return [future.result(timeout=0) for future in futures]

    def join_process_group(self):
        with create_store_listener(LOOPBACK) as listener:
            spec = ProcessGroupSpec([LOOPBACK] * self.worker_count, listener.getsockname()[1], 60)
            arguments = [
                (spec, rank, device, None if rank else listener)
                for rank, device in enumerate(self.devices)
            ]
            self.call_on_ranks(join_process_group, arguments)

    def run_on_all_workers(self, job, on_event=None, stop_event=None):
        arguments = [(job, rank, self.devices) for rank in range(self.worker_count)]
        outcomes = self.call_on_ranks(_run_job, arguments)
        for _, events in outcomes:
            for event in events:
                on_event(event)
        return outcomes[0][0]


@contextmanager
def spawn_workers(devices):
    """Yield an executor with one process for each device. They have not joined a process group."""
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        processes = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in devices]
        executor = SpawnedExecutor(processes, devices)
        for pid in executor.call_on_ranks(os.getpid, [()] * len(devices)):
            stack.callback(_kill_process, pid)  # after a failure, a rank may be in a collective
        yield executor


def _run_job(job, rank, devices):
    events = []
    return job(WorkerContext(rank, len(devices), devices[rank], 1, events.append)), events


def _kill_process(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
