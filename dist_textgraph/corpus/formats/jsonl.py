"""JSON files: one object per line, or an array of objects.

Records are parsed one at a time, because Arrow's reader requires one type per key and real
exports, such as Yelp's, mix types.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import (
    ColumnSpecs,
    locate_columns,
    normalize_name,
    require_columns,
)
from dist_textgraph.corpus.io.files import (
    DOCUMENT_TOO_LARGE,
    MAX_DOCUMENT_BYTES,
    read_chunks,
    read_nonblank_lines,
)
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    InvalidRowError,
    LocatedRecord,
    RawBatch,
    RowLocation,
    batch_records,
)

KEY_SEARCH_RECORDS = 10_000
"""A required key must occur within this many records.

Writers such as Spark omit null values, so no single record lists all the columns.
"""
MAX_RECORD_CHARACTERS = 7 * MAX_DOCUMENT_BYTES
"""An escape such as `\\u0001` takes six characters for one byte of text."""
MAX_STRUCTURE_CHARACTERS = 4 * 2**20
"""Of a record, outside its strings. Each few characters become a Python object."""
CHUNK_CHARACTERS = 2**20

STRING_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
SEPARATOR_PATTERN = re.compile(r"\s*([\[,\]]?)\s*")
FORMAT_HINT = "Expected one JSON object per line, or an array of objects"

LocatedValue = tuple[RowLocation, object]


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse each object as a row. A missing key is a blank cell."""
    observed_keys: dict[str, str] = {}  # The latest spelling of each normalized key.
    records = _select_columns(source, columns, _read_values(source, settings), observed_keys)
    return batch_records(columns, observed_keys.values(), records)


def _select_columns(
    source: Source,
    columns: ColumnSpecs,
    values: Iterator[LocatedValue],
    observed_keys: dict[str, str],
) -> Iterator[LocatedRecord]:
    @lru_cache(maxsize=256)
    def match_keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
        """Return (column name, key) pairs, and add `keys` to `observed_keys`."""
        observed_keys.update({normalize_name(key): key for key in keys})
        column_indices = locate_columns(source, columns, keys)
        return [(name, keys[index]) for name, index in column_indices.items()]

    for record_count, (location, record) in enumerate(values, 1):
        if record_count == KEY_SEARCH_RECORDS and observed_keys:
            require_columns(source, columns, list(observed_keys.values()))
        if not isinstance(record, dict):
            raise InvalidRowError(location, f"is not an object. {FORMAT_HINT}")
        yield location, {name: record[key] for name, key in match_keys(tuple(record))}
    if observed_keys:
        require_columns(source, columns, list(observed_keys.values()))


def _read_values(source: Source, settings: DataSettings) -> Iterator[LocatedValue]:
    def read_text() -> Iterator[str]:
        return (text for _, text in read_chunks(source.path, settings.encoding, CHUNK_CHARACTERS))

    if next(filter(None, map(str.strip, read_text())), "").startswith("["):
        yield from _parse_array(read_text())
        return
    lines = read_nonblank_lines(source.path, settings.encoding, MAX_RECORD_CHARACTERS)
    for line_number, line in lines:
        _validate_structure_size(line_number, line)
        try:
            yield line_number, json.loads(line)
        except json.JSONDecodeError as error:
            raise _convert_syntax_error(line_number, error, error.pos) from error


def _parse_array(chunks: Iterator[str]) -> Iterator[LocatedValue]:
    """Yield the items of a top-level array, holding only about one of them in memory."""
    decoder, buffer, offset, line_number = json.JSONDecoder(), "", 0, 1

    def extend_buffer(location: RowLocation) -> bool:
        """Drop the parsed text and at least double the rest. Return False at the end of file."""
        nonlocal buffer, offset
        pieces, added_count = [buffer[offset:]], 0
        if len(pieces[0]) > MAX_RECORD_CHARACTERS:
            raise InvalidRowError(location, f"{DOCUMENT_TOO_LARGE}, or is not JSON")
        while added_count < max(len(pieces[0]), CHUNK_CHARACTERS) and (chunk := next(chunks, "")):
            pieces.append(chunk)
            added_count += len(chunk)
        if added_count:
            buffer, offset = "".join(pieces), 0
        return added_count > 0

    for item_number in count(1):
        location = f"{line_number} (item {item_number})"
        while True:
            separator = SEPARATOR_PATTERN.match(buffer, offset)
            assert separator
            start = separator.end()
            if buffer.startswith("]", start) and item_number == 1:
                return
            if start == len(buffer) and extend_buffer(location):
                continue
            if separator[1] == "]" and start == len(buffer):
                return
            if separator[1] != ("[" if item_number == 1 else ","):
                raise InvalidRowError(location, f"does not follow a comma. {FORMAT_HINT}")
            try:
                value, end = decoder.raw_decode(buffer, start)
                break
            except json.JSONDecodeError as error:
                _validate_structure_size(location, buffer[start:])
                if not extend_buffer(location):
                    raise _convert_syntax_error(location, error, error.pos - start) from error
        line_number += buffer.count("\n", offset, start)
        yield f"{line_number} (item {item_number})", value
        line_number += buffer.count("\n", start, end)
        offset = end


def _validate_structure_size(location: RowLocation, text: str) -> None:
    if len(text) <= MAX_STRUCTURE_CHARACTERS:
        return
    # Strings count two characters each, and the scan ends as soon as the limit is passed.
    structure_count = len(text)
    for match in STRING_PATTERN.finditer(text):
        if structure_count - (len(text) - match.start()) > MAX_STRUCTURE_CHARACTERS:
            break
        structure_count -= match.end() - match.start() - 2
    if structure_count > MAX_STRUCTURE_CHARACTERS:
        raise InvalidRowError(
            location, f"has over {MAX_STRUCTURE_CHARACTERS:,} characters outside its strings"
        )


def _convert_syntax_error(
    location: RowLocation, error: json.JSONDecodeError, offset: int
) -> InvalidRowError:
    problem = f"is not JSON ({error.msg.removesuffix(' at')} at character {offset + 1})"
    return InvalidRowError(location, f"{problem}. {FORMAT_HINT}")
