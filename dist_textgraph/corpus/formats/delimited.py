"""CSV and TSV files.

This uses Python's parser because Arrow's has no strict mode: after an unclosed quote, it silently
merges the following rows into one cell.
"""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.formats.headerless import find_regular_width, infer_header
from dist_textgraph.corpus.formats.tabular import (
    HEADER_SEARCH_ROWS,
    SAMPLE_ROW_COUNT,
    Header,
    extract_records,
    find_header,
)
from dist_textgraph.corpus.io.files import (
    DOCUMENT_TOO_LARGE,
    MAX_DOCUMENT_BYTES,
    MAX_LINE_CHARACTERS,
    read_lines,
)
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import InvalidRowError, RawBatch, batch_records

log = logging.getLogger(__name__)

CANDIDATE_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}
"""For each format, in order of preference."""
SEPARATOR_DIRECTIVE_PATTERN = re.compile(r'"?sep=(.)"?\1*\s*', re.IGNORECASE)
"""Excel's optional first line, such as `sep=;`."""
QUOTED_CELL_PATTERN = re.compile(r'"((?:[^"]++|"")*+)"')

MAX_COLUMN_COUNT = 100_000
TOO_MANY_CELLS = f"is over the limit of {MAX_COLUMN_COUNT:,} cells in one row"
MAX_SAMPLE_CHARACTERS = 4 * 2**20

NumberedRows = Iterator[tuple[int, Sequence[str | None]]]
"""The number of each row's first line, and its cells."""


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse the file with the delimiter whose header matches the most `columns`."""
    lines = read_lines(source.path, settings.encoding)
    first_lines = _read_first_lines(lines)
    delimiters = CANDIDATE_DELIMITERS[source.format]
    if first_lines and (directive := SEPARATOR_DIRECTIVE_PATTERN.fullmatch(first_lines[0])):
        delimiters, first_lines[0] = directive[1], "\n"  # Blanked, to preserve line numbers.
    layout = find_layout(first_lines, settings.delimiter or delimiters, columns)
    if layout is None:
        if any(line.strip() for line in chain(first_lines, lines)):
            raise InvalidRowError(
                HEADER_SEARCH_ROWS,
                "and all earlier lines are blank; the header must be within those lines",
            )
        return
    delimiter, header = layout
    if len(header.names) > MAX_COLUMN_COUNT:
        raise InvalidRowError(header.row_number, TOO_MANY_CELLS)
    body_lines = chain(first_lines[header.row_number :], lines)
    if delimiter == "\t":
        rows = _parse_tab_separated_rows(source, body_lines, header)
    else:
        skip_initial_space = (
            header.is_inferred or f"{delimiter} " in first_lines[header.row_number - 1]
        )
        rows = _parse_strict_rows(body_lines, header, delimiter, skip_initial_space)
    records = extract_records(source, columns, header, rows)
    yield from batch_records(columns, header.names, records)


def find_layout(
    first_lines: list[str], delimiters: str, columns: ColumnSpecs
) -> tuple[str, Header] | None:
    """Return the delimiter and the header, or None if the lines are blank."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    prefixes = [line[:MAX_SAMPLE_CHARACTERS] for line in first_lines]

    def parse_sample(delimiter: str, **options: Any) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(prefixes, delimiter=delimiter, skipinitialspace=True, **options)
        return ((reader.line_num, cells) for cells in reader)

    layouts = [
        (delimiter, header)
        for delimiter in delimiters
        if (header := find_header(parse_sample(delimiter), columns))
    ]
    layout = max(layouts, key=lambda item: (item[1].match_count, item[1].width), default=None)
    if layout is None or layout[1].has_required_columns(columns):
        return layout
    # Text often contains commas, so they are the weakest evidence of a delimiter.
    for delimiter in sorted(delimiters, key=",".__eq__):
        sample = _number_first_lines(parse_sample(delimiter))
        if delimiter == "\t":  # Its quotes may be plain text.
            unquoted_sample = list(parse_sample(delimiter, quoting=csv.QUOTE_NONE))
            sample = unquoted_sample if find_regular_width(unquoted_sample) > 1 else sample
        if find_regular_width(sample) > 1:
            break
    inferred_header = infer_header(sample, columns)
    return (delimiter, inferred_header) if inferred_header else layout


def _number_first_lines(rows: Iterator[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Renumber rows from their last line to their first."""
    return [(previous[0] + 1, row[1]) for previous, row in pairwise(chain([(0, [""])], rows))]


def _read_first_lines(lines: Iterator[str]) -> list[str]:
    first_lines, character_count = [], 0
    for line in islice(lines, SAMPLE_ROW_COUNT):
        first_lines.append(line)
        if (character_count := character_count + len(line)) > MAX_SAMPLE_CHARACTERS:
            break
    return first_lines


def _count_delimiters(line: str, delimiter: str, starts_quoted: bool) -> int:
    """Count the delimiters outside quoted cells, without creating a string for each cell."""
    quoted_cell = rf'(?<![^{re.escape(delimiter)}]) *"(?:[^"]++|"")*+"?'
    return re.sub(quoted_cell, "", '"' * starts_quoted + line).count(delimiter)


def _parse_strict_rows(
    lines: Iterator[str], header: Header, delimiter: str, skip_initial_space: bool
) -> NumberedRows:
    line_number = header.row_number + 1

    def limit_row_size() -> Iterator[str]:
        """The parser builds a whole row before its cells can be counted."""
        row_start, character_count, delimiter_count = 0, 0, 0
        for line in lines:
            is_continuation = row_start == line_number
            if not is_continuation:
                row_start, character_count, delimiter_count = line_number, 0, 0
            character_count += len(line)
            if character_count > MAX_COLUMN_COUNT:
                delimiter_count += _count_delimiters(line, delimiter, is_continuation)
                if delimiter_count >= MAX_COLUMN_COUNT:
                    raise InvalidRowError(line_number, TOO_MANY_CELLS)
                if character_count > MAX_LINE_CHARACTERS:
                    raise InvalidRowError(line_number, DOCUMENT_TOO_LARGE)
            yield line

    reader = csv.reader(
        limit_row_size(), delimiter=delimiter, strict=True, skipinitialspace=skip_initial_space
    )
    try:
        for cells in reader:
            # In a one-column file, writers use "" to distinguish an empty cell from a blank line.
            yield line_number, [None] if cells == [""] and len(header.names) == 1 else cells
            line_number = header.row_number + reader.line_num + 1
    except csv.Error as error:
        problem = 'has a quote that is not closed, or one inside quotes that is not doubled ("")'
        if "field limit" in str(error):
            problem = f"{DOCUMENT_TOO_LARGE}, or {problem}"
        raise InvalidRowError(line_number, problem) from error


def _parse_tab_separated_rows(source: Source, lines: Iterator[str], header: Header) -> NumberedRows:
    """Parse each row as quoted if that is plausible, and otherwise read its quotes as text.

    Spreadsheets quote the cells of a TSV file, and most other writers do not. The quoted parse is
    accepted if it has the header's width and does not merge lines that are all complete rows.
    """
    column_count, line_number, has_warned = len(header.names), header.row_number + 1, False
    pushed_back_lines: deque[str] = deque()
    row_lines: list[str] = []

    def consume_line() -> str:
        row_lines.append(pushed_back_lines.popleft() if pushed_back_lines else next(lines, ""))
        return row_lines[-1]

    def read_quoted_row() -> Iterator[str]:
        """End at the first surplus cell, so that a rejected parse does not scan the whole file."""
        line, delimiter_count = row_lines[0], 0
        while line:
            delimiter_count += _count_delimiters(line, "\t", starts_quoted=len(row_lines) > 1)
            if delimiter_count >= column_count:
                return
            yield line
            line = consume_line()

    while line := consume_line():
        cells = line.rstrip("\r\n").split("\t", MAX_COLUMN_COUNT)
        if '"' in line and any(cell.startswith('"') for cell in cells):
            reader = csv.reader(read_quoted_row(), "excel-tab", strict=True)
            try:
                quoted_cells = next(reader, [])
            except csv.Error:
                quoted_cells = []
            merges_complete_rows = len(row_lines) > 1 and all(
                text.count("\t") == column_count - 1 for text in row_lines if text.strip()
            )
            if len(quoted_cells) == column_count and not merges_complete_rows:
                cells = quoted_cells
            else:
                cells = [_unquote_cell(cell) for cell in cells]
                pushed_back_lines.extendleft(reversed(row_lines[1:]))
                del row_lines[1:]
                if not has_warned:
                    log.warning(
                        "%s: unpaired quotes are read as text from line %d", source, line_number
                    )
                    has_warned = True
        yield line_number, cells
        line_number += len(row_lines)
        row_lines.clear()


def _unquote_cell(cell: str) -> str:
    match = QUOTED_CELL_PATTERN.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell
