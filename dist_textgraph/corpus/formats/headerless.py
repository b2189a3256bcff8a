"""Find the text and label columns of a table that has no header row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.formats.tabular import Header
from dist_textgraph.corpus.label_mapping import get_label_key
from dist_textgraph.corpus.split_names import is_split_name
from dist_textgraph.errors import InputError

MIN_REGULAR_ROW_FRACTION = 0.8
PROSE_PATTERN = re.compile(r"\w\W* +\W*\w|[^\x00-\xff]{2}")
"""Two words, or two characters of a script that may not use spaces."""
TIMESTAMP_PATTERN = re.compile(r"[\d\W]+(?i:[ap]m|utc|z)?")
UNNAMED_COLUMN_PATTERN = re.compile(r"column \d+")
NUMBER_PATTERN = re.compile(r"[+-]?\d+(\.\d*)?")

SampleRows = Sequence[tuple[int, Sequence[str]]]
"""The first rows of a table: the 1-based number of each row's first line, and its cells."""


def infer_header(sample: SampleRows, columns: ColumnSpecs) -> Header | None:
    """Return a header that names the table's columns, or None if the table may have its own.

    Columns that the user gave by number are named as such. The others are inferred if exactly one
    column holds text, and exactly one holds repeated values.
    """
    sample = [(number, cells) for number, cells in sample if any(map(str.strip, cells))]
    if "text" not in columns or not (width := find_regular_width(sample)):
        return None
    rows = [cells for _, cells in sample if len(cells) == width]
    indices = _get_numbered_columns(columns, rows[0])
    if len(rows) > 1 and _is_pandas_default_header(rows[0]):
        rows = rows[1:]
    if "text" not in indices and not _accepts_inference(columns):
        return None
    indices = _infer_column_indices(rows, indices)
    if not indices:
        return None
    names = [f"column {number}" for number in range(1, width + 1)]
    for name, index in indices.items():
        if name in columns and columns[name].headers:
            names[index] = columns[name].headers[0]
    # Only a single cell above the table is a title. Any other irregular row is reported later.
    title_row_count = next(i for i, (_, cells) in enumerate(sample) if len(cells) >= min(width, 2))
    if _is_pandas_default_header(sample[title_row_count][1]) and sample[title_row_count + 1 :]:
        title_row_count += 1
    return Header(
        len(indices), sample[title_row_count][0] - 1, names, title_row_count, is_inferred=True
    )


def find_regular_width(sample: SampleRows) -> int:
    """Return the number of cells that nearly all non-blank rows have, or 0 if there is none."""
    widths = Counter(len(cells) for _, cells in sample if any(map(str.strip, cells)))
    width, row_count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return width if row_count >= MIN_REGULAR_ROW_FRACTION * (widths.total() - 1) else 0


def validate_inferred_headers(
    header_by_source: Mapping[str, Sequence[str]], label_name: str
) -> None:
    """Raise `InputError` if tables of one width were inferred to have different label columns."""
    first_by_width: dict[int, tuple[str, int]] = {}
    for source_name, header in header_by_source.items():
        if label_name in header and any(map(UNNAMED_COLUMN_PATTERN.fullmatch, header)):
            number = header.index(label_name) + 1
            first_name, first_number = first_by_width.setdefault(len(header), (source_name, number))
            if number != first_number:
                raise InputError(
                    f"{source_name}: it has no header, and its labels seem to be in column {number}"
                    f", but those of {first_name} in column {first_number}. Add a header to each "
                    "file, or pass --text-column and --label-column"
                )


def _is_pandas_default_header(cells: Sequence[str]) -> bool:
    """pandas names unnamed columns 0, 1, ..., after an empty cell for its index."""
    names = [cell for cell in cells if cell]
    return len(names) > 1 and names == [str(index) for index in range(len(names))]


def _is_prose(value: str) -> bool:
    return bool(PROSE_PATTERN.search(value)) and not TIMESTAMP_PATTERN.fullmatch(value)


def _get_numbered_columns(columns: ColumnSpecs, first_row: Sequence[str]) -> dict[str, int]:
    """Return the 0-based index of each column whose requested header is a 1-based number."""
    if all(cell.isdecimal() for cell in first_row if cell):  # a header of numbers, as from pandas
        return {}
    numbers = {str(index + 1): index for index in range(len(first_row))}
    return {
        name: numbers[column.headers[0]]
        for name, column in columns.items()
        if column.headers and column.headers[0] in numbers
    }


def _accepts_inference(columns: ColumnSpecs) -> bool:
    """A header that the user named must be in the file."""
    named_headers = [column.headers for column in columns.values() if column.required]
    return all("text" in headers or headers[0].isdecimal() for headers in named_headers)


def _infer_column_indices(
    rows: Sequence[Sequence[str]], given_indices: dict[str, int]
) -> dict[str, int]:
    """Complete `given_indices` with `text`, `label` and `split`. Return {} if that is ambiguous."""
    values_by_index = {
        index: values
        for index, cells in enumerate(zip(*rows, strict=True))
        if index not in given_indices.values()
        and (values := [*filter(None, map(str.strip, cells))])
    }
    candidates: dict[str, list[int]] = {"text": [], "label": [], "split": []}
    prose_counts = {
        index: len(set(values))
        for index, values in values_by_index.items()
        if 2 * sum(map(_is_prose, values)) > len(values)
    }
    for index, values in values_by_index.items():
        distinct_count = len(set(values))
        is_prose = index in prose_counts
        is_repeated = 2 * distinct_count <= len(values)
        if all(map(is_split_name, set(values))):
            candidates["split"].append(index)
        elif (
            is_prose
            and "text" not in given_indices
            and distinct_count == max(prose_counts.values())
        ):
            candidates["text"].append(index)
        elif is_repeated:
            candidates["label"].append(index)
        elif is_prose:
            candidates["text"].append(index)
    indices = {name: matches[0] for name, matches in candidates.items() if len(matches) == 1}
    indices |= given_indices
    if "text" in given_indices:
        return indices
    if "text" not in indices or "label" not in indices:
        return {}
    return indices if given_indices or _starts_with_label(values_by_index[indices["label"]]) else {}


def _starts_with_label(values: list[str]) -> bool:
    """A header such as `sentiment` would be the only value that neither recurs nor is a number."""
    first_key, other_keys = get_label_key(values[0]), map(get_label_key, set(values[1:]))
    return first_key in other_keys or bool(NUMBER_PATTERN.fullmatch(values[0]))
