"""`WorkerContext`: what an executor passes to the job on each worker."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerPool


@dataclass(frozen=True)
class WorkerContext:
    """A worker's rank and device. If `world_size` > 1, torch.distributed is initialized.

    An executor that provides auxiliary workers passes a subclass.
    """

    rank: int
    world_size: int
    device: str
    thread_count: int

    emit: Callable[[Any], None]
    """Sends an event to the driver's `on_event`. One worker's events arrive in order."""

    is_stopping: Callable[[], bool] = field(default=bool, kw_only=True)
    """Returns whether the driver has asked the job to save a checkpoint and exit."""

    def open_auxiliary_workers(self) -> AbstractContextManager[AuxiliaryWorkerPool | None]:
        """Provide the job's auxiliary workers, or None. Only one rank may submit tasks to them."""
        return nullcontext()
