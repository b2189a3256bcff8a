"""The output of a format's reader: batches of unvalidated string columns.

Values of every type are converted to text here, so that all formats give the same strings.
"""

import datetime
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa

from dist_textgraph.corpus.columns import ColumnSpecs, NestedValuePolicy, require_columns

TARGET_BATCH_BYTES = 4 * 2**20
MAX_BATCH_ROWS = 16_384

RowLocation = int | str
"""What identifies a row in an error message: a line number, a row number or a file name."""
LocatedRecord = tuple[RowLocation, dict[str, object]]
"""A row's location, and its values by column name."""
LocatedCells = tuple[RowLocation, Sequence[object]]
"""A row's location, and its values in header order."""


class InvalidRowError(Exception):
    """A malformed row. `problem` is a predicate, such as "has a blank id".

    `reader.read_source` prefixes it with the file and location: "a.csv: line 3 has a blank id".
    """

    def __init__(self, row_location: RowLocation, problem: str) -> None:
        super().__init__(problem)
        self.row_location = row_location


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of a source, before validation."""

    row_locations: Sequence[RowLocation]
    arrays: dict[str, pa.Array]
    """A string array for each requested column that the rows have."""
    header: Collection[str]
    """The names of all the source's columns, as far as it has been read."""


def make_string_array(values: Sequence[str | None]) -> pa.Array:
    """Return `pa.array(values)` without importing pandas, as `pa.array` and `pa.scalar` do."""
    # JSON can encode a lone surrogate, as in a tweet truncated inside an emoji.
    encoded = [value.encode(errors="replace") if value else b"" for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    is_valid = np.array([value is not None for value in values], bool)
    validity_bitmap = np.packbits(is_valid, bitorder="little")
    buffers = [pa.py_buffer(data) for data in (validity_bitmap, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def convert_to_text(value: object, nested_policy: NestedValuePolicy = "refuse") -> str | None:
    """Format a cell as a user would type it: 3.0 as "3", True as "true", and NaN as None.

    Raise `ValueError` for a list or dictionary that `nested_policy` does not allow.
    """
    match value:
        case str() | None:
            return value
        case bool():
            return "true" if value else "false"
        case float() | Decimal() if math.isnan(value):
            return None
        case float() | Decimal() if math.isfinite(value) and value == int(value):
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case list() | dict() if nested_policy == "skip":
            return None
        case [] | [_] if nested_policy == "unwrap":
            return convert_to_text(value[0]) if value else None
        case list() if nested_policy == "join":
            return ", ".join(filter(None, map(convert_to_text, value)))
        case list() | dict():
            type_name = "a list" if isinstance(value, list) else "an object"
            raise ValueError(f"{type_name} ({value!s:.60}) instead of a single value")
    return str(value)


def batch_records(
    columns: ColumnSpecs, header: Collection[str], records: Iterable[LocatedRecord]
) -> Iterator[RawBatch]:
    """Group `records` into batches of about `TARGET_BATCH_BYTES` and at most `MAX_BATCH_ROWS`."""
    row_locations: list[RowLocation] = []
    pending_records: list[dict[str, object]] = []
    pending_bytes = 0
    for row_location, record in records:
        row_locations.append(row_location)
        pending_records.append(record)
        for value in record.values():
            pending_bytes += len(value) if type(value) is str else 8
        if pending_bytes >= TARGET_BATCH_BYTES or len(pending_records) == MAX_BATCH_ROWS:
            yield _make_raw_batch(columns, header, row_locations, pending_records)
            row_locations, pending_records, pending_bytes = [], [], 0
    if pending_records:
        yield _make_raw_batch(columns, header, row_locations, pending_records)


def batch_fixed_header_rows(
    file: object, columns: ColumnSpecs, header: Sequence[str], rows: Iterable[LocatedCells]
) -> Iterator[RawBatch]:
    """Select `columns` from the `rows` of a format that defines its `header`, and batch them."""
    column_indices = require_columns(file, columns, header).items()
    records = (
        (row_location, {name: cells[index] for name, index in column_indices})
        for row_location, cells in rows
    )
    return batch_records(columns, header, records)


def _make_raw_batch(
    columns: ColumnSpecs,
    header: Collection[str],
    row_locations: list[RowLocation],
    records: list[dict[str, object]],
) -> RawBatch:
    def convert_column(name: str) -> Iterator[str | None]:
        nested_policy = columns[name].nested_policy
        for row_location, record in zip(row_locations, records, strict=True):
            value = record.get(name)
            try:
                yield value if type(value) is str else convert_to_text(value, nested_policy)
            except ValueError as error:
                raise InvalidRowError(row_location, f"has {error} for its {name}") from None

    arrays = {name: make_string_array(list(convert_column(name))) for name in set().union(*records)}
    return RawBatch(row_locations, arrays, header)
