"""Removes what a run wrote under `checkpoints/`, and no file that a user put there.

Each subdirectory of a run has a record, written before its other files: an ownership marker for a
checkpoint, and the list of checksums for an encoder version. See docs/formats.md.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from dist_textgraph.storage.path import TEMPORARY_FILE_PATTERN, StoragePath

CHECKPOINT_PREFIX = "checkpoint-"
OWNERSHIP_MARKER_NAME = "dist-textgraph.json"
MANIFEST_FILE_NAME = "checkpoint.json"
VALUES_FILE_NAME = "notes.json"

VERSION_PREFIX = "version-"
ENCODER_CHECKSUM_FILE_NAME = "encoder.json"

_STATE_FILE_PATTERN = re.compile(r".+\.safetensors|notes\.json")
_BANK_FILE_PATTERN = re.compile(r"bank-\d+-\d+\.safetensors")


def remove_all_checkpoints(root: StoragePath) -> None:
    """Remove the checkpoints and encoder versions in `root`, and `root` if it is then empty."""
    remove_checkpoints(root, lambda _: True)
    for number in root.list_numeric_suffixes(VERSION_PREFIX):
        remove_encoder_version(root / f"{VERSION_PREFIX}{number}")
    root.remove_if_empty()


def remove_checkpoints(root: StoragePath, is_obsolete: Callable[[int], bool]) -> None:
    """Remove the checkpoints whose number satisfies `is_obsolete`."""
    for number in reversed(root.list_numeric_suffixes(CHECKPOINT_PREFIX)):
        directory = root / f"{CHECKPOINT_PREFIX}{number}"
        if not is_obsolete(number) or _is_symlink(directory):
            continue
        names = _read_committed_names(directory)
        if names is None:
            previous_directory = root / f"{CHECKPOINT_PREFIX}{number - 1}"
            if not _is_incomplete_checkpoint(directory, previous_directory):
                continue
            names = set(filter(_STATE_FILE_PATTERN.fullmatch, directory.list_directory()))
        _remove_files(directory, names, records=(MANIFEST_FILE_NAME, OWNERSHIP_MARKER_NAME))


def remove_encoder_version(directory: StoragePath) -> None:
    """Remove the encoder files that a version's checksums list, and the version's bank."""
    if _is_symlink(directory) or not (directory / ENCODER_CHECKSUM_FILE_NAME).exists():
        return
    encoder_names: set[str] = set()
    with suppress(ValueError, TypeError):
        encoder_names = set((directory / ENCODER_CHECKSUM_FILE_NAME).read_json())
    _remove_files(directory / "encoder", encoder_names)
    bank_names = set(filter(_BANK_FILE_PATTERN.fullmatch, directory.list_directory()))
    _remove_files(directory, bank_names, records=(ENCODER_CHECKSUM_FILE_NAME,))


def _read_committed_names(directory: StoragePath) -> set[str] | None:
    """Return the names that a checkpoint's manifest lists in it, or None without a manifest."""
    manifest_file = directory / MANIFEST_FILE_NAME
    if not manifest_file.exists():
        return None
    try:
        paths = [file["path"] for file in manifest_file.read_json()["files"] if "crc32" in file]
    except (ValueError, KeyError, TypeError):
        return None
    prefix = f"{directory.name}/"
    return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)} or None


def _is_incomplete_checkpoint(directory: StoragePath, previous_directory: StoragePath) -> bool:
    """Return whether a run wrote `directory`, although its manifest is missing or damaged."""
    names = set(directory.list_directory())
    if OWNERSHIP_MARKER_NAME in names or all(map(TEMPORARY_FILE_PATTERN.fullmatch, names)):
        return True
    # Release 0.1.0 wrote no markers. It left either a damaged manifest, or the uncommitted
    # successor of its last checkpoint.
    if MANIFEST_FILE_NAME in names:
        return VALUES_FILE_NAME in names and _has_only_state_files(names - {MANIFEST_FILE_NAME})
    return (
        _has_only_state_files(names)
        and _read_committed_names(previous_directory) is not None
        and not (previous_directory / OWNERSHIP_MARKER_NAME).exists()
    )


def _has_only_state_files(names: set[str]) -> bool:
    return all(
        _STATE_FILE_PATTERN.fullmatch(name) or TEMPORARY_FILE_PATTERN.fullmatch(name)
        for name in names
    )


def _remove_files(directory: StoragePath, names: set[str], records: tuple[str, ...] = ()) -> None:
    """Remove `names` and temporary files. `records` go last, so that a retry finds the rest."""
    existing_names = directory.list_directory()
    for name in existing_names:
        if name in names or TEMPORARY_FILE_PATTERN.fullmatch(name):
            (directory / name).remove()
    for name in records:
        if name in existing_names:
            (directory / name).remove()
    directory.remove_if_empty()


def _is_symlink(directory: StoragePath) -> bool:
    return directory.is_local and os.path.islink(directory.path)
