"""Header detection and row validation, shared by delimited files and Excel sheets."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from dist_textgraph.corpus.columns import (
    ColumnSpecs,
    find_matching_indices,
    normalize_name,
    require_columns,
)
from dist_textgraph.corpus.raw_batch import InvalidRowError, LocatedRecord

log = logging.getLogger(__name__)

HEADER_SEARCH_ROWS = 50
SAMPLE_ROW_COUNT = 2000
"""The rows from which the columns of a table with no header are inferred."""
MAX_NAME_CHARACTERS = 1000


class Header(NamedTuple):
    """A candidate for the header row of a table."""

    match_count: int
    """The number of requested columns among `names`."""
    row_number: int
    """1-based, so it is also the 0-based index of the first data row."""
    names: Sequence[str]
    title_row_count: int
    """The number of non-empty rows above this one."""
    is_inferred: bool = False
    """Whether the table has no header row, so that `row_number` precedes its first row."""

    @property
    def width(self) -> int:
        """The number of non-blank `names`."""
        return sum(bool(name.strip()) for name in self.names)

    def has_required_columns(self, columns: ColumnSpecs) -> bool:
        required_columns = (column for column in columns.values() if column.required)
        return all(find_matching_indices(column, self.names) for column in required_columns)


def find_header(
    first_rows: Iterable[tuple[int, Sequence[str]]], columns: ColumnSpecs
) -> Header | None:
    """Return the first row that matches the most `columns`, or if none matches, the first widest.

    A number that could be a column's position matches only in a row of numbers.
    `first_rows` are (row number, cells) pairs. Return None if they are all blank.
    """
    candidates: list[Header] = []
    accepted_names = [set(map(normalize_name, column.headers)) for column in columns.values()]
    for row_number, cells in islice(first_rows, HEADER_SEARCH_ROWS):
        names = {normalize_name(cell) for cell in cells if len(cell) <= MAX_NAME_CHARACTERS}
        if not all(name.isdecimal() for name in names if name):  # else, a header as from pandas
            names = {name for name in names if not name.isdecimal() or int(name) > len(cells)}
        match_count = sum(not names.isdisjoint(accepted) for accepted in accepted_names)
        candidate = Header(match_count, row_number, cells, title_row_count=len(candidates))
        # Titles are narrower than the header. So a single match below a row that is at least as
        # wide is a data value, such as the word "text".
        if match_count == 1 and any(earlier.width >= candidate.width for earlier in candidates):
            candidate = candidate._replace(match_count=0)
        if candidate.width:
            candidates.append(candidate)
    return max(
        candidates,
        key=lambda header: (header.match_count, 0 if header.match_count else header.width),
        default=None,
    )


def extract_records(
    file: object, columns: ColumnSpecs, header: Header, rows: Iterable[tuple[int, Sequence[object]]]
) -> Iterator[LocatedRecord]:
    """Yield the requested `columns` of each data row, skipping blank rows and repeated headers."""
    column_indices = require_columns(file, columns, header.names)
    if header.is_inferred:
        positions = ", ".join(f"{name} {index + 1}" for name, index in column_indices.items())
        log.info("%s: there is no header; reading the columns %s", file, positions)
    if header.title_row_count:
        log.warning("%s: skipped %d title row(s) above the header", file, header.title_row_count)
    header_cell_count = len(header.names)
    # Cells after the last named column may come from trailing delimiters.
    min_cell_count = max(index + 1 for index, name in enumerate(header.names) if name.strip())
    blank_row_count = nontrailing_blank_count = 0
    for row_number, cells in rows:
        if _are_all_blank(cells):
            blank_row_count += 1
            continue
        nontrailing_blank_count = blank_row_count
        if len(cells) < min_cell_count or (
            len(cells) != header_cell_count and not _are_all_blank(cells[min_cell_count:])
        ):
            raise InvalidRowError(
                row_number,
                f"has {len(cells)} cell(s) but the header has {header_cell_count}. Quote any text "
                "that contains the delimiter or a line break, and check that the file is complete",
            )
        if cells == header.names and min_cell_count > 1:
            log.warning("%s: skipped a repeated header at row %d", file, row_number)
            continue
        yield row_number, {name: cells[index] for name, index in column_indices.items()}
    if nontrailing_blank_count and "id" not in column_indices:
        log.warning(
            "%s: skipped %d empty row(s), which are not counted in the generated ids",
            file,
            nontrailing_blank_count,
        )


def _are_all_blank(cells: Sequence[object]) -> bool:
    return not any(cell.strip() if isinstance(cell, str) else True for cell in cells)
