"""Parquet files. A large file is partitioned by row groups, for parallel reading."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs, NestedValuePolicy, require_columns
from dist_textgraph.corpus.io.files import is_compressed, open_seekable
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    MAX_BATCH_ROWS,
    TARGET_BATCH_BYTES,
    InvalidRowError,
    RawBatch,
    convert_to_text,
    make_string_array,
)

TARGET_SOURCE_BYTES = 32 * 2**20


def partition_source(source: Source, file_size: int) -> list[Source]:
    """Split `source` into ranges of row groups of about `TARGET_SOURCE_BYTES`, uncompressed."""
    # Small files are not opened, which keeps the listing of thousands of them fast.
    if file_size < TARGET_SOURCE_BYTES // 2 or is_compressed(source.path):
        return [source]
    with open_seekable(source.path) as stream:
        metadata = pq.read_metadata(stream)
    sources, first_group, pending_bytes = [], 0, 0
    for group_index in range(metadata.num_row_groups):
        pending_bytes += metadata.row_group(group_index).total_byte_size
        if pending_bytes >= TARGET_SOURCE_BYTES or group_index + 1 == metadata.num_row_groups:
            sources.append(replace(source, row_groups=range(first_group, group_index + 1)))
            first_group, pending_bytes = group_index + 1, 0
    return sources


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Read the requested `columns` of `source.row_groups`, converted to strings."""
    with open_seekable(source.path) as stream:
        metadata = pq.read_metadata(stream)
        if metadata.num_rows == 0:
            return
        row_groups = source.row_groups or range(metadata.num_row_groups)
        parquet_file = pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=_find_dictionary_columns(metadata, row_groups),
            buffer_size=TARGET_BATCH_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        header = parquet_file.schema_arrow.names
        column_indices = require_columns(source, columns, header)
        field_names = {name: header[index] for name, index in column_indices.items()}
        row_number = 1 + sum(metadata.row_group(i).num_rows for i in range(row_groups.start))
        encoded_batches = parquet_file.iter_batches(
            batch_size=_estimate_batch_rows(metadata, row_groups),
            row_groups=row_groups,
            columns=list(dict.fromkeys(field_names.values())),
            use_threads=False,
        )
        for batch in chain.from_iterable(map(_split_by_decoded_size, encoded_batches)):
            arrays = {}
            for name, field_name in field_names.items():
                try:
                    arrays[name] = _cast_to_strings(batch[field_name], columns[name].nested_policy)
                except ValueError as error:
                    offset = _find_invalid_row(batch[field_name], columns[name].nested_policy)
                    problem = f"has {error} in the column {field_name!r}"
                    raise InvalidRowError(row_number + offset, problem) from error
            yield RawBatch(range(row_number, row_number + len(batch)), arrays, header)
            row_number += len(batch)


def _find_dictionary_columns(metadata: pq.FileMetaData, row_groups: range) -> list[str]:
    """Return the string columns to read undecoded, since their stored size may hide any size.

    Larger chunks are mostly not dictionary-encoded, and Arrow would build a dictionary of them.
    """
    groups = [metadata.row_group(index) for index in row_groups]
    return [
        column.path
        for index, column in enumerate(metadata.schema)
        if column.physical_type == "BYTE_ARRAY"
        and column.path == column.name
        and any(group.column(index).has_dictionary_page for group in groups)
        and all(
            group.column(index).total_uncompressed_size < TARGET_SOURCE_BYTES for group in groups
        )
    ]


def _split_by_decoded_size(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Slice `batch` so that a slice's dictionary columns decode to about `TARGET_BATCH_BYTES`."""
    row_bytes = np.zeros(len(batch), np.int64)
    for array in batch.columns:
        if pa.types.is_dictionary(array.type) and _is_text(array.type.value_type):
            lengths = pc.binary_length(array.dictionary).take(array.indices).to_pylist()
            row_bytes += [length or 0 for length in lengths]
    starts = np.flatnonzero(np.diff(row_bytes.cumsum() // TARGET_BATCH_BYTES, prepend=-1))
    return (batch[start:stop] for start, stop in pairwise([*starts.tolist(), len(batch)]))


def _find_invalid_row(array: pa.Array, nested_policy: NestedValuePolicy) -> int:
    """Return the index of the first value that `_cast_to_strings` rejects, by bisection."""

    def is_prefix_invalid(index: int) -> bool:
        try:
            _cast_to_strings(array[: index + 1], nested_policy)
        except ValueError:
            return True
        return False

    return bisect_left(range(len(array)), True, key=is_prefix_invalid)


def _is_text(data_type: pa.DataType) -> bool:
    return any(type_name in str(data_type) for type_name in ("string", "binary"))


def _estimate_batch_rows(metadata: pq.FileMetaData, row_groups: range) -> int:
    """Return the row count that fills `TARGET_BATCH_BYTES` in the group with the largest rows."""
    groups = map(metadata.row_group, row_groups)
    row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
    return min(TARGET_BATCH_BYTES // (row_bytes + 1) + 1, MAX_BATCH_ROWS)


def _cast_to_strings(array: pa.Array, nested_policy: NestedValuePolicy) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type in (pa.float16(), pa.float32()):
        # Widen through the shortest decimal form, to get 0.1 and not 0.10000000149.
        array = array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_nested(array.type) or not (
        _is_text(array.type) or pa.types.is_integer(array.type)
    ):
        texts = [convert_to_text(value, nested_policy) for value in array.to_pylist()]
        return make_string_array(texts)
    try:
        array = array.cast(pa.string())
        array.validate(full=True)
    except pa.ArrowInvalid as error:
        raise ValueError("bytes that are not UTF-8 text") from error
    return array
