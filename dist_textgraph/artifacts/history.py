"""`history.jsonl`. Object stores cannot append, so the file is rewritten every few seconds."""

import json
import time
from dataclasses import asdict, dataclass, field

from dist_textgraph.errors import StorageUnavailableError
from dist_textgraph.monitoring.events import EpochEvent
from dist_textgraph.storage.path import StoragePath

SAVE_INTERVAL_SECONDS = 2
RETRY_INTERVAL_SECONDS = 60


@dataclass
class History:
    path: StoragePath
    epochs: list[EpochEvent] = field(default_factory=list)
    next_save_time: float = 0

    def append_epoch(self, epoch: EpochEvent) -> None:
        self.epochs.append(epoch)
        if time.monotonic() > self.next_save_time:
            self.try_to_save()

    def try_to_save(self) -> None:
        """Save without retries, so that a storage outage does not block training."""
        try:
            self._write_epochs(self.path.with_timeout(0))
            self.next_save_time = time.monotonic() + SAVE_INTERVAL_SECONDS
        except StorageUnavailableError:
            self.next_save_time = time.monotonic() + RETRY_INTERVAL_SECONDS

    def save(self) -> None:
        """Save, and retry transient errors until the timeout of `path`."""
        self._write_epochs(self.path)

    def _write_epochs(self, path: StoragePath) -> None:
        lines = (f"{json.dumps(asdict(epoch))}\n" for epoch in self.epochs)
        path.write_bytes("".join(lines).encode())
