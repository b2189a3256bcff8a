"""Workers that run tasks beside the training workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from dist_textgraph.utils.typing import Item, Result

if TYPE_CHECKING:  # model specs import this module, and `--help` must not wait for pydantic
    from dist_textgraph.config.execution import Device


@dataclass(frozen=True)
class AuxiliaryWorkerSpec:
    """The auxiliary workers that a job requests."""

    role: str = "auxiliary worker"
    min_count: int = 0
    max_count: int = 0
    device: "Device" = "auto"
    is_overlapped: bool = False
    """Whether they run concurrently with training, and so share a host's cores with it."""
    error_hint: str = ""
    """Appended to the error message if the cluster has no free GPU for them."""


NO_AUXILIARY_WORKERS = AuxiliaryWorkerSpec()


class AuxiliaryWorkerPool(Protocol):
    """Workers with dedicated resources, to which one training worker can submit tasks."""

    device: str
    """The value that a task passes to `resolve_local_device`."""

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run `task` on each item, and yield the results in item order."""
