"""Wall-clock time of a call."""

import time
from collections.abc import Callable


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that `function(*arguments)` takes."""
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time
