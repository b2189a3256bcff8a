"""`PhaseTimer`: a worker's training time, divided into phases."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

from dist_textgraph.monitoring.clocks import Clock, HostClock

Phase = Literal["compute", "sampling", "fetching", "synchronisation", "refresh", "checkpoint"]

MAX_PENDING_INTERVAL_COUNT = 256  # above this, intervals are resolved before they are collected


class PhaseTimer:
    """Time counts as "compute", except inside `with timer(phase)`, where the outermost applies."""

    def __init__(self) -> None:
        self._phase: Phase = "compute"
        self._clock: Clock = HostClock()
        self.reset()

    def reset(self, clock: Clock | None = None) -> None:
        """Discard the time measured so far, and continue with `clock` if it is given."""
        self._clock = clock or self._clock
        self._seconds = dict.fromkeys(get_args(Phase), 0.0)
        self._pending_intervals: deque[tuple[Phase, Any, Any]] = deque()
        self._interval_start = self._clock.record_timestamp()

    @contextmanager
    def __call__(self, phase: Phase) -> Iterator[None]:
        outer_phase = self._phase
        self._switch_phase(phase if outer_phase == "compute" else outer_phase)
        try:
            yield
        finally:
            self._switch_phase(outer_phase)

    def collect_seconds(self) -> dict[str, float]:
        """Return each phase's seconds since the last call, without blocking.

        An interval that the GPU has not finished is included in a later call.
        """
        self._switch_phase(self._phase)
        self._resolve_intervals()
        seconds, self._seconds = self._seconds, dict.fromkeys(self._seconds, 0.0)
        return seconds

    def _switch_phase(self, phase: Phase) -> None:
        if (now := self._clock.record_timestamp()) is not None:
            self._pending_intervals.append((self._phase, self._interval_start, now))
            self._interval_start = now
            if len(self._pending_intervals) > MAX_PENDING_INTERVAL_COUNT:
                self._resolve_intervals()
        self._phase = phase

    def _resolve_intervals(self) -> None:
        while self._pending_intervals:
            phase, start, end = self._pending_intervals[0]
            if (seconds := self._clock.get_elapsed_seconds(start, end)) is None:
                return
            self._seconds[phase] += seconds
            self._pending_intervals.popleft()
