"""`CheckpointIO`: an object registers its state in one method, which both saves and loads."""

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor

from dist_textgraph.artifacts.checkpoint_cleanup import VALUES_FILE_NAME
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.storage.path import StoragePath

FORMAT_VERSION = 1
MAX_CHUNK_BYTES = 2**26

Value = TypeVar("Value")


class StoredFile(BaseModel):
    path: str
    """Relative to the directory of all checkpoints."""

    crc32: int
    table: str | None = None
    """The sharded tensor that the file is a chunk of, if any."""

    nodes: tuple[int, int] | None = None
    """The first and last canonical node id in that chunk."""


class CheckpointManifest(BaseModel):
    format_version: int = FORMAT_VERSION
    files: list[StoredFile]


class CheckpointIO(ABC):
    """Loading fills the registered tensors in place. No method is a collective."""

    is_loading = False

    @abstractmethod
    def register_value(self, name: str, value: Value) -> Value:
        """Save or load a JSON value that is equal on all ranks. The caller assigns the result."""

    def register_optional_value(self, name: str, value: Value, default: Value) -> Value:
        """Like `register_value`, but load `default` from an older checkpoint that lacks `name`."""
        try:
            return self.register_value(name, value)
        except KeyError:
            return default

    @abstractmethod
    def register_replicated_tensors(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """Save or load tensors that are equal on all ranks."""

    @abstractmethod
    def register_sharded_tensor(self, name: str, rows: Tensor) -> None:
        """Save or load a tensor with a row for each node of this worker's partition."""

    def register_dependency(self, directory: StoragePath) -> None:  # noqa: B027
        """Make the checkpoint's validity depend on immutable files beside the checkpoints."""


StateHandler = Callable[[CheckpointIO], None]


class CheckpointWriter(CheckpointIO):
    def __init__(
        self, directory: StoragePath, partition: GraphPartition, checksum_cache: dict[str, int]
    ) -> None:
        """`checksum_cache` keeps the CRC-32 of dependencies, by path, between checkpoints."""
        self.directory, self.partition, self.checksum_cache = directory, partition, checksum_cache
        self.values: dict[str, Any] = {}
        self.files: list[StoredFile] = []

    def register_value(self, name: str, value: Value) -> Value:
        self.values[name] = value
        return value

    def register_replicated_tensors(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        if self.partition.rank == 0:
            # safetensors refuses tensors that share memory, as tied weights do.
            copies = {key: value.detach().to("cpu", copy=True) for key, value in tensors.items()}
            self._write_file(f"{name}.safetensors", safetensors.torch.save(copies))

    def register_sharded_tensor(self, name: str, rows: Tensor) -> None:
        node_ids, word_count = self.partition.node_ids, len(self.partition.word_ids)
        rows_per_chunk = max(MAX_CHUNK_BYTES // max(rows[:1].nbytes, 1), 1)
        # Word rows are sharded round-robin, so any rank may load any word chunk.
        # Document rows go in separate chunks.
        offsets = sorted({*range(0, len(node_ids), rows_per_chunk), word_count, len(node_ids)})
        for start, stop in pairwise(offsets):
            chunk_ids = node_ids[start:stop]
            chunk = {"nodes": torch.from_numpy(chunk_ids), "rows": rows[start:stop].detach().cpu()}
            self._write_file(
                f"{name}-{chunk_ids[0]}.safetensors",
                safetensors.torch.save(chunk),
                table=name,
                nodes=(chunk_ids[0], chunk_ids[-1]),
            )

    def register_dependency(self, directory: StoragePath) -> None:
        if self.partition.rank != 0:
            return
        directory = directory.with_timeout(0)
        for file in (directory / name for name in directory.list_directory()):
            path = file.path.removeprefix(f"{self.directory.parent.path}/")
            if path not in self.checksum_cache:
                self.checksum_cache[path] = zlib.crc32(file.read_bytes())
            self.files.append(StoredFile(path=path, crc32=self.checksum_cache[path]))

    def close(self) -> None:
        if self.partition.rank == 0:
            self._write_file(VALUES_FILE_NAME, json.dumps(self.values).encode())

    def _write_file(self, name: str, content: bytes, **chunk_fields: Any) -> None:
        (self.directory / name).write_bytes(content)
        path = f"{self.directory.name}/{name}"
        self.files.append(StoredFile(path=path, crc32=zlib.crc32(content), **chunk_fields))


class CheckpointReader(CheckpointIO):
    is_loading = True

    def __init__(
        self, directory: StoragePath, partition: GraphPartition, manifest: CheckpointManifest
    ) -> None:
        self.directory, self.node_ids, self.files = directory, partition.node_ids, manifest.files
        self.values = (directory / VALUES_FILE_NAME).read_json()

    def register_value(self, name: str, value: Value) -> Value:
        return self.values[name]

    def register_replicated_tensors(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        stored = safetensors.torch.load((self.directory / f"{name}.safetensors").read_bytes())
        for key, tensor in tensors.items():
            tensor.detach().copy_(stored[key])

    def register_sharded_tensor(self, name: str, rows: Tensor) -> None:
        for file in self.files:
            if file.table != name or not file.nodes:
                continue
            start, stop = self.node_ids.searchsorted([file.nodes[0], file.nodes[1] + 1])
            if start < stop:
                chunk = safetensors.torch.load((self.directory.parent / file.path).read_bytes())
                _, local_indices, chunk_indices = np.intersect1d(
                    self.node_ids[start:stop], chunk["nodes"].numpy(), True, return_indices=True
                )
                rows.detach()[start + local_indices] = chunk["rows"][chunk_indices].to(rows.device)
