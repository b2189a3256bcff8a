"""`RunDirectory`: the files of a run, and how one run replaces another. See docs/formats.md.

A run that replaces another is written to the subdirectory `.pending`, and its metrics.json commits
it. From then on readers use that subdirectory, until its files have been copied over the old run's.
One of the two runs is therefore complete at every instant, without renaming a directory.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from dist_textgraph.artifacts.checkpoint_cleanup import remove_all_checkpoints
from dist_textgraph.artifacts.lease import Lease
from dist_textgraph.artifacts.model_card import CARD_FILE_NAME, ModelCard
from dist_textgraph.errors import InputError
from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.graph.stored_graph import MANIFEST_FILE_NAME, remove_unreferenced_data
from dist_textgraph.storage.path import TEMPORARY_FILE_PATTERN, StoragePath

FORMAT_VERSION = 1
WORK_DIRECTORY_PREFIX = ".work-"
PENDING_DIRECTORY_NAME = ".pending"

_NO_METRICS = b"null"
"""Commits a pending run that has no metrics.json of its own."""

_TEMPORARY_ENTRY_PATTERN = re.compile(
    rf"{WORK_DIRECTORY_PREFIX}[0-9a-f]{{12}}|\.probe-[0-9a-f]{{32}}|{TEMPORARY_FILE_PATTERN.pattern}"
)


class _RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    identity: dict[str, Any]


class RunDirectory:
    """Only the holder of the directory's lease may call the methods that write."""

    def __init__(self, path: StoragePath) -> None:
        self.path = path
        self.record = path / "run.json"
        self.config = path / "config.yaml"
        self.history = path / "history.jsonl"
        self.predictions = path / "predictions.parquet"
        self.splits = path / "splits.parquet"
        self.metrics = path / "metrics.json"  # written last: it marks the run as finished
        self.report = path / "report.html"
        self.labels = path / "labels.json"  # the Python value of each class
        self.model = path / "model"
        self.graph = path / "graph"
        self.graph_manifest = self.graph / MANIFEST_FILE_NAME
        self.checkpoints = path / "checkpoints"
        self._cleanup_marker = path / ".cleanup"  # a finished run's checkpoints are not yet removed
        self._results = (self.labels, self.report, self.predictions, self.splits, self.metrics)
        self.records = (self.record, self.config, self.history, *self._results)

    @classmethod
    def open_committed(cls, path: StoragePath) -> "RunDirectory":
        """Return the run to read in `path`: its committed replacement, if that is still pending."""
        path.validate_directory()
        run = cls(path)
        return run.pending if run.pending.is_finished() else run

    @property
    def pending(self) -> "RunDirectory":
        """The run that will replace this one. Its graph's data files are in `self.graph`."""
        return RunDirectory(self.path / PENDING_DIRECTORY_NAME)

    def is_finished(self) -> bool:
        return self.metrics.exists()

    def find_model_directory(self) -> StoragePath:
        """Return the run's model directory, or `path` if that is itself a model directory."""
        for directory in (self.model, self.path):
            if (directory / CARD_FILE_NAME).exists():
                return directory
        raise InputError(f"{self.path} holds no trained model: there is no model/{CARD_FILE_NAME}")

    def list_model_files(self) -> list[StoragePath]:
        """Return the files that the model's card lists, and then the card."""
        names = []
        with suppress(FileNotFoundError, InputError):  # a damaged model is written over
            names = [*ModelCard.read(self.model).files, CARD_FILE_NAME]
        return [self.model / name for name in names]

    def read_identity(self) -> dict[str, Any] | None:
        """Return the identity of the stored run, or None if there is no run."""
        if self.record.exists():
            return self.record.read_versioned_json(_RunRecord, FORMAT_VERSION).identity
        for file in (*self.records, self.model, self.checkpoints):
            if file.exists():
                raise InputError(
                    f"{file} was not written by a run, and is in the way. Choose another --out"
                )
        return None

    def recover(self) -> None:
        """Complete any commit that was interrupted, and remove a killed job's temporary files."""
        if self.pending.is_finished():
            self.promote_pending_run()
        elif self.is_finished() and self._cleanup_marker.exists():
            self._remove_checkpoints()
        for run in (self, self.pending):
            for directory in (run.path, run.graph, run.model, run.model / "encoder"):
                for name in filter(_TEMPORARY_ENTRY_PATTERN.fullmatch, directory.list_directory()):
                    (directory / name).remove()

    def start_run(self, identity: dict[str, Any], config: str) -> None:
        """Record a new or resumed run, and remove the results of an attempt that did not finish."""
        if not self.record.exists():  # an interrupted `discard_pending_run` may have left some
            self._remove_checkpoints()
        self._remove_results()
        self.record.write_json(_RunRecord(identity=identity).model_dump())
        self.config.write_bytes(config.encode())

    def mark_finished(self, metrics: RunMetrics) -> None:
        """Commit the results durably, and then remove the checkpoints."""
        self._cleanup_marker.write_bytes(b"")
        for result in (self.model, self.predictions, self.splits):
            result.sync_to_disk()
        self.metrics.write_json(metrics)
        self.metrics.sync_to_disk()
        self._remove_checkpoints()

    def write_files(self, files: Mapping[str, bytes], overwrite: bool) -> None:
        """Store a finished run's `files`, which are keyed by their path relative to the run."""
        self.path.validate_directory()
        # A model that was loaded without its run has no identity.
        record = _RunRecord(identity={"its graph or data": None})
        files = {self.record.name: record.model_dump_json().encode(), **files}
        with Lease(self.path).acquire():
            self.recover()
            if self.read_identity() is not None and not overwrite:
                raise InputError(f"{self.path} holds a run. Choose another, or pass overwrite")
            self.discard_pending_run()
            pending = self.pending
            try:
                for name in files.keys() - {self.metrics.name}:
                    (pending.path / name).write_bytes(files[name])
                pending.path.sync_to_disk()
                pending.metrics.write_bytes(files.get(self.metrics.name, _NO_METRICS))
            except BaseException:
                self.discard_pending_run()
                raise
            self.promote_pending_run()

    def promote_pending_run(self) -> None:
        """Replace this run's files with the finished pending run's. A retry completes it."""
        pending = self.pending
        pending.path.sync_to_disk()
        if self.record.exists() and not self.is_finished():
            self._remove_checkpoints()
        self._remove_results()
        for file in (*pending.list_model_files(), pending.graph_manifest, *pending.records):
            target = self.path / file.path.removeprefix(f"{pending.path.path}/")
            if file.exists() and (file != pending.metrics or file.read_bytes() != _NO_METRICS):
                file.copy_to(target)
                target.sync_to_disk()
            elif file != pending.graph_manifest:
                target.remove()
        self.discard_pending_run()

    def discard_pending_run(self) -> None:
        """Remove the pending run, and the graph data that this run's manifest does not name."""
        pending = self.pending
        if pending.path.exists():
            for file in (pending.metrics, pending.record):  # first, so that it is never resumed
                file.remove()
            remove_unreferenced_data(self.graph)
            pending.path.remove()

    def _remove_checkpoints(self) -> None:
        remove_all_checkpoints(self.checkpoints)
        self._cleanup_marker.remove()

    def _remove_results(self) -> None:
        for file in (*reversed(self._results), *self.list_model_files()):
            file.remove()
        for directory in (self.model / "encoder", self.model):
            directory.remove_if_empty()


def list_identity_differences(
    stored_identity: Mapping[str, Any], identity: Mapping[str, Any]
) -> list[str]:
    """Return the keys that differ. A setting that the stored run predates does not count."""
    keys = [key for key, value in identity.items() if stored_identity.get(key, value) != value]
    return ["model.name"] if "model.name" in keys else keys  # the model determines many defaults
