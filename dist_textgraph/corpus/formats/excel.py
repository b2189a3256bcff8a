"""Excel workbooks, streamed row by row.

Readers that load a sheet as a dense grid need memory for every empty cell above the last one, and
for every copy of a shared string.
"""

import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import dropwhile, islice
from typing import Any

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs, normalize_name
from dist_textgraph.corpus.formats.headerless import infer_header
from dist_textgraph.corpus.formats.tabular import (
    HEADER_SEARCH_ROWS,
    SAMPLE_ROW_COUNT,
    Header,
    extract_records,
    find_header,
)
from dist_textgraph.corpus.io.files import open_seekable
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    LocatedRecord,
    RawBatch,
    batch_records,
    convert_to_text,
)
from dist_textgraph.errors import InputError

MERGED_RANGE_PATTERN = re.compile(rb"<(?:\w+:)?mergeCell\s[^>]{0,64}?ref=[\"']([A-Z0-9:]+)[\"']")
XML_CHUNK_BYTES, XML_CHUNK_OVERLAP_BYTES = 2**20, 128
MAX_SAMPLED_CELL_CHARACTERS = 1000

Worksheet = Any  # openpyxl has no type annotations

log = logging.getLogger(__name__)


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse `settings.sheet`, or else the only sheet that has the required `columns`."""
    import openpyxl  # takes 0.1 s, which other formats need not wait for

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it would not save
    with (
        open_seekable(source.path) as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as workbook,
    ):
        headers = {
            sheet.title: header
            for sheet in _filter_sheets(source, workbook.worksheets, settings.sheet)
            if (header := _find_sheet_header(sheet, columns))
        }
        if not headers:
            return
        sheet_name = _select_sheet(source, headers, columns)
        header = headers[sheet_name]
        rows = _read_sheet_rows(workbook[sheet_name], header)
        records = extract_records(f"{source}, sheet {sheet_name!r}", columns, header, rows)
        yield from batch_records(columns, header.names, map(_unescape_strings, records))


def _filter_sheets(
    source: Source, sheets: list[Worksheet], requested_name: str | None
) -> list[Worksheet]:
    """Return the worksheets that match `requested_name`, or all of them if it is None."""
    selected_sheets = [
        sheet
        for sheet in sheets
        if normalize_name(sheet.title) == normalize_name(requested_name or sheet.title)
    ]
    if not selected_sheets:
        names = [sheet.title for sheet in sheets]
        raise InputError(f"{source}: no sheet named {requested_name!r}; its sheets are {names}")
    return selected_sheets


def _find_sheet_header(sheet: Worksheet, columns: ColumnSpecs) -> Header | None:
    def read_sample(row_count: int) -> list[tuple[int, list[str]]]:
        rows = dropwhile(lambda row: _is_empty(row[1]), enumerate(sheet.values, 1))
        return [
            (number, [(convert_to_text(cell) or "")[:MAX_SAMPLED_CELL_CHARACTERS] for cell in row])
            for number, row in islice(rows, row_count)
        ]

    sheet.reset_dimensions()  # The stored dimensions may be wrong, and rows are padded to them.
    header = find_header(read_sample(HEADER_SEARCH_ROWS), columns)
    if header is None or header.has_required_columns(columns):
        return header
    sample = read_sample(SAMPLE_ROW_COUNT)
    padded = [(number, cells + [""] * (len(header.names) - len(cells))) for number, cells in sample]
    return infer_header(padded, columns) or header


def _select_sheet(source: Source, headers: dict[str, Header], columns: ColumnSpecs) -> str:
    """Return the name of the only sheet that has all the required `columns`."""
    eligible_names = [
        name for name, header in headers.items() if header.has_required_columns(columns)
    ]
    eligible_names = [
        name for name in eligible_names if not headers[name].is_inferred
    ] or eligible_names
    if not eligible_names:
        # Reading the closest match raises the most useful missing-column error.
        return max(headers, key=lambda name: headers[name].match_count)
    if len(eligible_names) > 1:
        raise InputError(
            f"{source}: the sheets {eligible_names} all have the required columns. "
            "Choose one with --set data.sheet=NAME"
        )
    if len(headers) > 1:
        log.warning("%s: read only the sheet %r of %s", source, eligible_names[0], list(headers))
    return eligible_names[0]


def _read_sheet_rows(sheet: Worksheet, header: Header) -> Iterator[tuple[int, list[object]]]:
    """Yield the non-empty rows below `header`, repeating a merged cell in each row it spans."""
    merged_ranges = _find_merged_ranges(sheet)
    merged_cells: dict[int, tuple[int, object]] = {}  # by column index: the last row and the value
    first_row, width = header.row_number + 1, len(header.names)
    rows = sheet.iter_rows(min_row=first_row, max_col=width, values_only=True)
    for row_number, row in enumerate(rows, first_row):
        if _is_empty(row):
            continue
        cells = ["" if cell is None else cell for cell in row]
        for index, (last_row, value) in merged_cells.items():
            if row_number <= last_row:
                cells[index] = value
        for index, last_row in merged_ranges.get(row_number, ()):
            if index < width:
                merged_cells[index] = last_row, cells[index]
        yield row_number, cells


def _find_merged_ranges(sheet: Worksheet) -> dict[int, set[tuple[int, int]]]:
    """Map the first row of each merged range to its 0-based first column and its last row.

    openpyxl does not provide merged ranges when streaming, because they follow the cells.
    """
    from openpyxl.utils import range_boundaries

    ranges, overlap = defaultdict(set), b""
    with sheet._get_source() as xml:
        while chunk := xml.read(XML_CHUNK_BYTES):
            for reference in MERGED_RANGE_PATTERN.findall(overlap + chunk):
                first_column, first_row, _, last_row = range_boundaries(reference.decode())
                ranges[first_row].add((first_column - 1, last_row))
            overlap = chunk[-XML_CHUNK_OVERLAP_BYTES:]
    return ranges


def _unescape_strings(located_record: LocatedRecord) -> LocatedRecord:
    """Excel stores a control character, such as a carriage return, as `_x000D_`."""
    from openpyxl.utils.escape import unescape

    location, record = located_record
    return location, {
        name: unescape(value) if isinstance(value, str) else value for name, value in record.items()
    }


def _is_empty(row: Sequence[object]) -> bool:
    return row.count(None) == len(row)
