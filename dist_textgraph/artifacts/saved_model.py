"""Saving and loading a model directory, which has no pickles. See docs/formats.md."""

import hashlib
import io

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from dist_textgraph.artifacts.model_card import CARD_FILE_NAME, ModelCard
from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.corpus.metadata import CorpusMetadata
from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

WEIGHTS_FILE_NAME = "weights.safetensors"
ENCODER_PREFIX = "encoder/"


def save_model(directory: StoragePath, state: ModelState, origin: CorpusMetadata) -> None:
    """Write the card last, so that a directory with a card is complete."""
    files = {WEIGHTS_FILE_NAME: safetensors.numpy.save(state.arrays)}
    files |= {ENCODER_PREFIX + name: content for name, content in state.encoder.items()}
    for name, table in state.tables.items():
        pq.write_table(pa.table(table), content := io.BytesIO())
        files[f"{name}.parquet"] = content.getvalue()
    for name, data in files.items():
        (directory / name).write_bytes(data)
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    card = ModelCard(
        model=state.settings,
        classes=state.classes,
        origin=origin,
        syntax=state.syntax,
        tokenizer_version=state.tokenizer_version,
        shrinkage=state.shrinkage,
        files=checksums,
    )
    (directory / CARD_FILE_NAME).write_json(card.model_dump())


def load_model(directory: StoragePath) -> ModelState:
    """Raise `InputError` if a file is missing or does not match its checksum."""
    card = ModelCard.read(directory)
    files = {
        name: _read_verified_file(directory / name, checksum)
        for name, checksum in card.files.items()
    }
    arrays = safetensors.numpy.load(files.pop(WEIGHTS_FILE_NAME))
    encoder = {
        name.removeprefix(ENCODER_PREFIX): files.pop(name)
        for name in list(files)
        if ENCODER_PREFIX in name
    }
    tables = {
        name.removesuffix(".parquet"): _convert_to_batch(
            pq.ParquetFile(pa.BufferReader(data)).read()
        )
        for name, data in files.items()
    }
    return ModelState(
        card.model,
        card.classes,
        tables,
        arrays,
        encoder,
        card.syntax,
        card.tokenizer_version,
        card.shrinkage,
    )


def _read_verified_file(file: StoragePath, checksum: str) -> bytes:
    if not file.exists():
        raise InputError(f"{file} is missing")
    data = file.read_bytes()
    if hashlib.sha256(data).hexdigest() != checksum:
        raise InputError(f"{file} is damaged, or belongs to another model: its SHA-256 differs")
    return data


def _convert_to_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)
