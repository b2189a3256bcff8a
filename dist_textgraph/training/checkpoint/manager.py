"""`CheckpointManager`: all workers write a checkpoint, and its manifest commits it.

docs/formats.md describes the files.
"""

import logging
import zlib
from contextlib import suppress

import pyarrow as pa

from dist_textgraph.artifacts.checkpoint_cleanup import (
    CHECKPOINT_PREFIX,
    MANIFEST_FILE_NAME,
    OWNERSHIP_MARKER_NAME,
    remove_checkpoints,
)
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.errors import InputError, NewerFormatError, StorageUnavailableError
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.training.checkpoint.io import (
    FORMAT_VERSION,
    CheckpointManifest,
    CheckpointReader,
    CheckpointWriter,
    StateHandler,
    StoredFile,
)

RETAINED_CHECKPOINT_COUNT = 2

log = logging.getLogger(__name__)


class CheckpointManager:
    """`restore` and `save` are collectives, and `restore` must be called first."""

    def __init__(
        self, directory: StoragePath, partition: GraphPartition, communicator: Communicator
    ) -> None:
        self.directory, self.partition, self.communicator = directory, partition, communicator
        self.valid_checkpoints: dict[int, CheckpointManifest] = {}
        self._is_rank_zero = communicator.rank == 0
        self._last_number = 0
        self._checksum_cache: dict[str, int] = {}

    @property
    def referenced_names(self) -> set[str]:
        """The entries of `directory` that a retained checkpoint depends on."""
        manifests = self.valid_checkpoints.values()
        return {file.path.split("/")[0] for manifest in manifests for file in manifest.files}

    def restore(self, state_handler: StateHandler) -> bool:
        """Load the newest checkpoint whose checksums match; return whether there was one."""
        committed = self._list_committed_numbers()
        while committed and not self.valid_checkpoints:
            number = committed.pop()
            directory = self._get_directory(number)
            if manifest := self._read_verified_manifest(number):
                state_handler(CheckpointReader(directory, self.partition, manifest))
                self.valid_checkpoints[number] = manifest
            elif self._is_rank_zero:
                fallback = "using the one before" if committed else "training from the start"
                log.warning("The checkpoint %s is damaged; %s", directory, fallback)
        if committed and (previous_manifest := self._read_manifest(committed[-1])):
            self.valid_checkpoints[committed[-1]] = previous_manifest
        self.communicator.barrier()
        self._remove_old_checkpoints()
        return bool(self.valid_checkpoints)

    def save(self, state_handler: StateHandler) -> bool:
        """Write a checkpoint; return whether it was committed.

        A storage failure is logged and not retried, so that it does not delay training.
        """
        self._last_number += 1
        directory = self._get_directory(self._last_number).with_timeout(0)
        errors = self._write_from_rank_zero(directory / OWNERSHIP_MARKER_NAME, {})
        errors = errors or self._write_and_commit(directory, state_handler)
        if errors and self._is_rank_zero:
            log.warning("A checkpoint could not be saved: %s", errors[0])
        self._remove_old_checkpoints()
        return not errors

    def _write_and_commit(self, directory: StoragePath, state_handler: StateHandler) -> list[str]:
        """Return the storage errors of all ranks. The checkpoint is committed if there are none."""
        writer, errors = CheckpointWriter(directory, self.partition, self._checksum_cache), []
        try:
            state_handler(writer)
            writer.close()
        except StorageUnavailableError as error:
            errors.append(str(error))
        errors = self._all_gather_strings(errors)
        files = self._all_gather_strings([file.model_dump_json() for file in writer.files])
        manifest = CheckpointManifest(files=list(map(StoredFile.model_validate_json, files)))
        manifest_file = directory / MANIFEST_FILE_NAME
        errors = errors or self._write_from_rank_zero(manifest_file, manifest.model_dump())
        if not errors:
            self.valid_checkpoints[self._last_number] = manifest
        return errors

    def _write_from_rank_zero(self, file: StoragePath, json_value: object) -> list[str]:
        """Return the storage error, if any, on all ranks."""
        errors = []
        if self._is_rank_zero:
            try:
                file.write_json(json_value)
            except StorageUnavailableError as error:
                errors.append(str(error))
        return self._all_gather_strings(errors)

    def _list_committed_numbers(self) -> list[int]:
        """Only rank 0 lists the directory, so that all ranks act on the same listing."""
        numbers = (
            self.directory.list_numeric_suffixes(CHECKPOINT_PREFIX) if self._is_rank_zero else []
        )
        self._last_number = int(self.communicator.all_reduce_counts(max(numbers, default=0)))
        committed = [
            str(number)
            for number in numbers
            if (self._get_directory(number) / MANIFEST_FILE_NAME).exists()
        ]
        return list(map(int, self._all_gather_strings(committed)))

    def _read_verified_manifest(self, number: int) -> CheckpointManifest | None:
        """Return the manifest if all its files are intact. The ranks divide the checking."""
        communicator, manifest = self.communicator, self._read_manifest(number)
        files = manifest.files[communicator.rank :: communicator.world_size] if manifest else []
        is_damaged = communicator.all_reduce_counts(not all(map(self._has_valid_checksum, files)))
        return None if is_damaged else manifest

    def _read_manifest(self, number: int) -> CheckpointManifest | None:
        path = self._get_directory(number) / MANIFEST_FILE_NAME
        try:
            return path.read_versioned_json(CheckpointManifest, FORMAT_VERSION)
        except NewerFormatError:
            raise
        except InputError:
            return None

    def _has_valid_checksum(self, file: StoredFile) -> bool:
        try:
            return zlib.crc32((self.directory / file.path).read_bytes()) == file.crc32
        except FileNotFoundError:
            return False

    def _remove_old_checkpoints(self) -> None:
        retained = sorted(self.valid_checkpoints.items())[-RETAINED_CHECKPOINT_COUNT:]
        self.valid_checkpoints = dict(retained)
        if not self._is_rank_zero:
            return
        with suppress(StorageUnavailableError):  # the next save tries again
            remove_checkpoints(
                self.directory.with_timeout(0),
                lambda number: number <= self._last_number and number not in self.valid_checkpoints,
            )

    def _get_directory(self, number: int) -> StoragePath:
        return self.directory / f"{CHECKPOINT_PREFIX}{number}"

    def _all_gather_strings(self, strings: list[str]) -> list[str]:
        local_rows = pa.record_batch({"text": pa.array(strings, pa.string())})
        return self.communicator.all_gather_rows(local_rows)["text"].to_pylist()
