"""Clocks for `PhaseTimer`: the host's, and the timeline of a CUDA stream."""

import time
from dataclasses import dataclass
from typing import Any, Protocol

import torch


class Clock(Protocol):
    def record_timestamp(self) -> Any | None:
        """Return an opaque timestamp of the present, or None if none can be recorded now."""

    def get_elapsed_seconds(self, start: Any, end: Any) -> float | None:
        """Return the time between two timestamps, or None if it is not known yet. Never block."""


class HostClock:
    def record_timestamp(self) -> float:
        return time.perf_counter()

    def get_elapsed_seconds(self, start: float, end: float) -> float:
        return end - start


@dataclass(frozen=True)
class CudaStreamClock:
    """Timestamps are CUDA events on the current stream of `device`.

    An event completes when all earlier work on the stream has, or immediately if the stream is
    idle. So a kernel or a collective counts in the interval that enqueued it, and time on the host
    counts only while the GPU is idle.
    """

    device: str

    def record_timestamp(self) -> torch.cuda.Event | None:
        if torch.cuda.is_current_stream_capturing():  # a captured event has no time
            return None
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self.device))
        return event

    def get_elapsed_seconds(self, start: torch.cuda.Event, end: torch.cuda.Event) -> float | None:
        if not (end.query() and start.query()):
            return None
        return max(start.elapsed_time(end), 0) / 1000  # events on two streams may be out of order
