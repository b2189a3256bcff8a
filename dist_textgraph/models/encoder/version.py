"""`EncoderVersion`: an encoder's weights and its bank of document vectors, in shared storage.

A version is a directory with the encoder's files and one file for each shard of the bank. Workers
read a bank only when all its shards exist, and no file is modified afterwards.
"""

import tempfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from dist_textgraph.artifacts.checkpoint_cleanup import (
    ENCODER_CHECKSUM_FILE_NAME,
    VERSION_PREFIX,
    remove_encoder_version,
)
from dist_textgraph.config.model import EncoderSettings
from dist_textgraph.errors import InputError
from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.models.encoder.network import Encoder
from dist_textgraph.storage.path import StoragePath


@dataclass(frozen=True)
class EncoderVersion:
    """Number 0 is the pretrained encoder, and number n is the encoder after epoch n."""

    checkpoint_directory: StoragePath
    number: int

    @classmethod
    def list_trained(cls, checkpoint_directory: StoragePath) -> list["EncoderVersion"]:
        """Return the stored versions other than the pretrained one."""
        numbers = checkpoint_directory.list_numeric_suffixes(VERSION_PREFIX)
        return [cls(checkpoint_directory, number) for number in numbers if number]

    @property
    def directory(self) -> StoragePath:
        return self.checkpoint_directory / f"{VERSION_PREFIX}{self.number}"

    @property
    def encoder_directory(self) -> StoragePath:
        return self.directory / "encoder"

    def save_files(self, files: Mapping[str, bytes]) -> None:
        """Store the encoder's files, and delete any bank that a failed attempt's weights made."""
        self.remove()
        (self.directory / ENCODER_CHECKSUM_FILE_NAME).write_json(_compute_checksums(files))
        for name, content in files.items():
            (self.encoder_directory / name).write_bytes(content)

    def remove(self) -> None:
        remove_encoder_version(self.directory)

    def read_files(self) -> dict[str, bytes]:
        names = (self.directory / ENCODER_CHECKSUM_FILE_NAME).read_json()
        return {name: (self.encoder_directory / name).read_bytes() for name in sorted(names)}

    def is_intact(self) -> bool:
        """Return whether the encoder's files exist and match their checksums."""
        try:
            expected_checksums = (self.directory / ENCODER_CHECKSUM_FILE_NAME).read_json()
            return expected_checksums == _compute_checksums(self.read_files())
        except (FileNotFoundError, ValueError):
            return False

    def load_encoder(self, device: str) -> Encoder:
        return Encoder.from_files(self.read_files()).to(device)

    def has_vectors(self, shard: DocumentRange) -> bool:
        """Return whether an earlier attempt stored readable vectors for `shard`."""
        try:
            self.read_vectors(shard)
        except (FileNotFoundError, SafetensorError):
            return False
        return True

    def write_vectors(self, shard: DocumentRange, vectors: Tensor) -> None:
        self._get_shard_path(shard).write_bytes(safetensors.torch.save({"vectors": vectors.cpu()}))

    def read_vectors(self, shard: DocumentRange) -> Tensor:
        """Return the bank's (documents, width) vectors for `shard`, on the CPU."""
        return safetensors.torch.load(self._get_shard_path(shard).read_bytes())["vectors"]

    def _get_shard_path(self, shard: DocumentRange) -> StoragePath:
        return self.directory / f"bank-{shard.start}-{shard.stop}.safetensors"


def _compute_checksums(files: Mapping[str, bytes]) -> dict[str, int]:
    return {name: zlib.crc32(content) for name, content in files.items()}


def fetch_encoder_files(settings: EncoderSettings) -> dict[str, bytes]:
    """Return the files of version 0, from the hub, a directory or a URL.

    Only the driver calls this, so the other hosts need no access to `settings.name`.
    """
    assert settings.name
    source, is_url = settings.name, "://" in settings.name
    if is_url or source.startswith(("/", ".", "~")):
        directory = StoragePath.from_url(source)
        directory.validate_directory()
        if not directory.list_directory():
            raise InputError(f"the encoder {source} cannot be loaded: there are no files there")
    if not is_url:
        return Encoder.from_pretrained(source, settings).to_files()
    with tempfile.TemporaryDirectory() as local_directory:
        for name in directory.list_directory():
            if directory.fs.isfile(path := (directory / name).path):
                directory.fs.get_file(path, f"{local_directory}/{name}")
        return Encoder.from_pretrained(local_directory, settings).to_files()
