"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from types import TracebackType

from tqdm import tqdm

from dist_textgraph.monitoring.events import StageProgressEvent, publish_event
from dist_textgraph.utils.typing import Item

PROGRESS_LOG_INTERVAL_SECONDS = 5
STATUS_LOG_INTERVAL_SECONDS = 30

log = logging.getLogger(__name__)


class Progress:
    """The progress of one stage. It prints nothing unless the package's logger is at INFO."""

    def __init__(self, stage: str, total: int | None = None) -> None:
        self.stage, self.total, self.completed_count, self.note = stage, total, 0, ""
        self.start_time = self.last_progress_time = self.last_status_time = time.monotonic()
        shows_bar = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self.bar = tqdm(desc=stage, total=total, leave=False, unit="") if shows_bar else None

    def advance(self, step_count: int = 1, note: str = "") -> None:
        """Count `step_count` more units as completed, and show `note` beside the count."""
        self.completed_count, self.note = self.completed_count + step_count, note
        publish_event(StageProgressEvent(self.stage, self.completed_count, self.total))
        if self.bar is not None:
            self.bar.set_postfix_str(note, refresh=False)
            self.bar.update(step_count)
        elif time.monotonic() - self.last_progress_time > PROGRESS_LOG_INTERVAL_SECONDS:
            self.last_progress_time = self.last_status_time = time.monotonic()
            self._log_progress(
                f"{self.completed_count:,}" + (f"/{self.total:,}" if self.total else "")
            )

    def show_status(self, status: str) -> None:
        """Show a status message from within a long step."""
        if self.bar is not None:
            self.bar.set_postfix_str(f"{status}; {self.note}" if self.note else status)
        elif time.monotonic() - self.last_status_time > STATUS_LOG_INTERVAL_SECONDS:
            self.last_status_time = time.monotonic()
            log.info("%s: %s", self.stage, status)

    def _log_progress(self, state: str) -> None:
        log.info("%s: %s%s", self.stage, state, self.note and f", {self.note}")

    def __enter__(self) -> "Progress":
        publish_event(StageProgressEvent(self.stage, 0, self.total))
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.bar is not None:
            self.bar.close()
        if error is None:
            publish_event(StageProgressEvent(self.stage, 1, 1))
            self._log_progress(f"done in {time.monotonic() - self.start_time:.1f} s")


def track_progress(stage: str, results: Iterable[Item], total: int) -> Iterator[Item]:
    """Yield the `total` items of `results`, and report each as progress of `stage`."""
    with Progress(stage, total) as progress:
        for result in results:
            progress.advance()
            yield result
