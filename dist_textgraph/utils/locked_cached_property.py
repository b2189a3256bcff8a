"""A thread-safe cached property."""

import threading
from functools import cached_property
from typing import Any

from dist_textgraph.utils.typing import Result


class locked_cached_property(cached_property[Result]):
    """A `cached_property` that is computed once, even if several threads read it concurrently.

    Since Python 3.12, `cached_property` has no lock, so each thread would compute the value.
    """

    _lock = threading.Lock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        with self._lock:
            return super().__get__(instance, owner)
