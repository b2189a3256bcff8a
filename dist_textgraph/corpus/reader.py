"""Read a source as Arrow batches, with the same validation and normalization for every format."""

import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpec, ColumnSpecs, locate_columns
from dist_textgraph.corpus.formats import FORMATS
from dist_textgraph.corpus.io.files import DOCUMENT_TOO_LARGE, MAX_DOCUMENT_BYTES, wrap_read_errors
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.label_mapping import MISSING_VALUE_PATTERN
from dist_textgraph.corpus.raw_batch import (
    TARGET_BATCH_BYTES,
    InvalidRowError,
    RawBatch,
    RowLocation,
    make_string_array,
)
from dist_textgraph.corpus.split_names import parse_split
from dist_textgraph.errors import InputError
from dist_textgraph.runtime.cancellation import raise_if_cancelled

UNLABELED_SPLIT = "unlabelled"
EMPTY_STRING, NULL_STRING = make_string_array(["", None])


def get_document_columns(settings: DataSettings) -> dict[str, ColumnSpec]:
    """Return the specs of `id`, `text`, `label` and `split`.

    `text` is always required. Another column is required if `settings` changes its header.
    """

    def make_spec(name: str) -> ColumnSpec:
        header = getattr(settings, f"{name}_column")
        return ColumnSpec((header,), required=header != name, setting_key=f"data.{name}_column")

    return {
        "id": replace(make_spec("id"), reject_blank=True),
        "text": replace(make_spec("text"), required=True, verbatim=True),
        "label": replace(make_spec("label"), parser=normalize_label, nested_policy="unwrap"),
        "split": replace(make_spec("split"), parser=_parse_split_cell),
    }


def normalize_label(label: str) -> str:
    """Return `label` in Unicode form NFC, so that equivalent spellings are one class."""
    return unicodedata.normalize("NFC", label)


def _parse_split_cell(name: str) -> str | None:
    return None if MISSING_VALUE_PATTERN.fullmatch(name) else parse_split(name) or UNLABELED_SPLIT


def clear_unlabeled_rows(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Set `label` and `split` to null where the split is `UNLABELED_SPLIT`.

    Such rows often have a placeholder label, such as -1.
    """
    is_unlabeled = pc.is_in(rows["split"], make_string_array([UNLABELED_SPLIT]))
    for name in ("label", "split"):
        index = rows.schema.get_field_index(name)
        rows = rows.set_column(index, name, pc.if_else(is_unlabeled, NULL_STRING, rows[name]))
    return rows


def read_source(
    source: Source,
    columns: ColumnSpecs,
    settings: DataSettings,
    on_header: Callable[[Collection[str]], None] = lambda header: None,
) -> Iterator[pa.RecordBatch]:
    """Yield batches of a few MB with a string array for each of `columns`, all null if missing.

    `on_header` receives the names of all the source's columns, before each batch.
    Raise `InputError` with the file and row location if the source is unreadable or invalid.
    """
    path_values = _get_path_values(source, columns)
    file_columns = {
        name: replace(column, required=False) if name in path_values else column
        for name, column in columns.items()
    }
    format_spec = FORMATS[source.format]
    with wrap_read_errors(source):
        try:
            raw_batches = format_spec.read_batches(source, file_columns, settings)
            for batch in _validate_column_presence(raw_batches, columns):
                raise_if_cancelled()
                row_count = len(batch.row_locations)
                defaults = {
                    name: pa.repeat(value, row_count) for name, value in path_values.items()
                }
                on_header([*batch.header, *(name for name, _ in source.path_columns)])
                batch = replace(batch, arrays=defaults | batch.arrays)
                arrays = [_normalize_column(batch, name, spec) for name, spec in columns.items()]
                yield from _split_oversized_batch(pa.RecordBatch.from_arrays(arrays, list(columns)))
        except InvalidRowError as error:
            raise InputError(
                f"{source}: {format_spec.location_unit} {error.row_location} {error}"
            ) from error


def _get_path_values(source: Source, columns: ColumnSpecs) -> dict[str, pa.Scalar]:
    """Return the value of each of `columns` that `source.path_columns` provides."""
    header = [name for name, _ in source.path_columns]
    return {
        name: make_string_array([source.path_columns[index][1]])[0]
        for name, index in locate_columns(source, columns, header).items()
    }


def _validate_column_presence(
    batches: Iterator[RawBatch], columns: ColumnSpecs
) -> Iterator[RawBatch]:
    """Yield `batches`, checking that each `reject_blank` column is in all of them or in none.

    Batches can differ because the records of a JSON Lines file may have different keys.
    """
    present_names: set[str] = set()
    first_missing: dict[str, RowLocation] = {}
    for batch in batches:
        for name, column in columns.items():
            if name in batch.arrays:
                present_names.add(name)
            else:
                first_missing.setdefault(name, batch.row_locations[0])
            if column.reject_blank and name in present_names and name in first_missing:
                raise InvalidRowError(first_missing[name], f"has a blank {name}")
        yield batch


def _normalize_column(batch: RawBatch, name: str, column: ColumnSpec) -> pa.Array:
    """Return the column `name` of `batch`, validated and normalized as `column` specifies."""
    array = batch.arrays.get(name, pa.nulls(len(batch.row_locations), pa.string()))
    byte_lengths = _get_byte_lengths(array)
    if byte_lengths.max() > MAX_DOCUMENT_BYTES:
        raise InvalidRowError(batch.row_locations[int(byte_lengths.argmax())], DOCUMENT_TOO_LARGE)
    is_present = name in batch.arrays
    if column.verbatim:
        return pc.coalesce(array, EMPTY_STRING) if column.required or is_present else array
    array = pc.utf8_trim_whitespace(array)
    array = pc.if_else(pc.equal(array, EMPTY_STRING), NULL_STRING, array)
    if column.reject_blank and is_present and array.null_count:
        row_location = batch.row_locations[array.to_pylist().index(None)]
        raise InvalidRowError(row_location, f"has a blank {name}")
    if column.parser is None:
        return array
    encoded, parsed_values = array.dictionary_encode(), []
    for value in encoded.dictionary.to_pylist():
        try:
            parsed_values.append(column.parser(value))
        except ValueError as error:
            row_location = batch.row_locations[array.to_pylist().index(value)]
            problem = f"has the {name} {value[:60]!r}, which {error}"
            raise InvalidRowError(row_location, problem) from error
    return make_string_array(parsed_values).take(encoded.indices)


def _get_byte_lengths(array: pa.Array) -> NDArray[np.int32]:
    offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
    return np.diff(offsets)


def _split_oversized_batch(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Bisect `batch` until each piece is one row or at most twice `TARGET_BATCH_BYTES`.

    Format readers only estimate batch sizes, so consecutive long documents can exceed the target.
    """
    if len(batch) > 1 and batch.nbytes > 2 * TARGET_BATCH_BYTES:
        yield from _split_oversized_batch(batch[: len(batch) // 2])
        yield from _split_oversized_batch(batch[len(batch) // 2 :])
    elif len(batch):
        yield batch
