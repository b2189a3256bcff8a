"""Reads a graph's files, and verifies them against the CRC-32 checksums in the manifest."""

import os
import zlib
from functools import lru_cache

import pyarrow as pa

from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

MAX_CACHED_CHECKSUM_COUNT = 2**16


def compute_checksum(file: StoragePath) -> int:
    return _read_with_checksum(file)[1]


def read_verified_batch(file: StoragePath, expected_checksum: int | None) -> pa.RecordBatch:
    """Read an Arrow file, or raise `InputError` if it is damaged.

    A format 1 graph has no checksums, so only the structure of its files is checked.
    """
    try:
        content, checksum = _read_with_checksum(file)
    except FileNotFoundError as error:
        raise InputError(f"{file} is missing: build the graph again") from error
    message = f"{file} is damaged: build the graph again"
    if expected_checksum not in (None, checksum):
        raise InputError(message)
    try:
        return pa.ipc.open_file(content).get_batch(0)
    except (pa.ArrowException, OSError) as error:  # Arrow raises OSError for invalid metadata
        raise InputError(message) from error


def _read_with_checksum(file: StoragePath) -> tuple[pa.Buffer, int]:
    """A local file is memory-mapped, and hashed once in a process unless it changes."""
    if not file.is_local:
        content = pa.py_buffer(file.read_bytes())
        return content, zlib.crc32(content)
    return file.call_with_retry(lambda: (_map_file(file.path), _get_local_checksum(file.path)))


def _get_local_checksum(path: str) -> int:
    status = os.stat(path)
    return _compute_local_checksum(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(MAX_CACHED_CHECKSUM_COUNT)
def _compute_local_checksum(path: str, file_version: tuple[int, ...]) -> int:
    """`file_version` is only a part of the cache key."""
    return zlib.crc32(_map_file(path))


def _map_file(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:
        return file.read_buffer()
