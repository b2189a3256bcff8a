"""Cooperative cancellation of thread pool tasks."""

import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar

cancellation_event: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if this thread's task is cancelled, by Ctrl-C or another's error.

    A thread cannot be killed, so a long task calls this periodically.
    """
    if (event := cancellation_event.get()) and event.is_set():
        raise CancelledError
