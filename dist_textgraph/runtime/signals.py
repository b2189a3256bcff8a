"""Graceful handling of SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_sigterm() -> Iterator[threading.Event]:
    """Yield an event that the first SIGTERM sets. A second SIGTERM calls the previous handler.

    Only the main thread can install a handler, so in another thread the event is never set.
    """
    stop_event, previous_handler = threading.Event(), signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield stop_event
        return

    def request_stop(*_: object) -> None:
        stop_event.set()
        signal.signal(signal.SIGTERM, previous_handler)

    signal.signal(signal.SIGTERM, request_stop)
    try:
        yield stop_event
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
