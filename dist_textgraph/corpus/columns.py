"""Specify the columns to read, and match them to a file's header."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dist_textgraph.errors import InputError

COLUMN_FLAGS = {"data.text_column": "--text-column", "data.label_column": "--label-column"}
MAX_LISTED_COLUMNS = 30
"""The number of a file's columns that an error message lists."""

NestedValuePolicy = Literal["refuse", "unwrap", "join", "skip"]
"""How to read a list or an object: an error, a list's only item, its items joined, or null."""


@dataclass(frozen=True)
class ColumnSpec:
    """How to find, validate and normalize one column."""

    headers: tuple[str, ...]
    """Accepted headers, in order of preference. They are compared by `normalize_name`."""
    required: bool = False
    """Whether a file without this column is an error."""
    setting_key: str | None = None
    """The setting that selects this column's header, for error messages."""
    verbatim: bool = False
    """Keep cells unchanged, with "" for null. Otherwise strip them, with null for blank."""
    reject_blank: bool = False
    """Whether a blank cell is an error, in a file that has this column."""
    nested_policy: NestedValuePolicy = "refuse"
    parser: Callable[[str], str | None] | None = None
    """Maps each distinct value to its canonical form, or raises `ValueError`."""


ColumnSpecs = Mapping[str, ColumnSpec]
"""The columns to read, by their names in the output."""


def normalize_name(name: str) -> str:
    """Case-fold `name`, strip it, and collapse underscores and whitespace to single spaces."""
    return " ".join(name.replace("_", " ").split()).casefold()


def find_matching_indices(column: ColumnSpec, header: Sequence[str]) -> list[int]:
    """Return the indices in `header` of the first of `column.headers` that occurs there.

    Exact matches take precedence over those that are equal only after `normalize_name`.
    """
    for expected_name in column.headers:
        indices = [
            index
            for index, name in enumerate(header)
            if normalize_name(name) == normalize_name(expected_name)
        ]
        if indices:
            return [index for index in indices if header[index] == expected_name] or indices
    return []


def locate_columns(file: object, columns: ColumnSpecs, header: Sequence[str]) -> dict[str, int]:
    """Map each of `columns` that `header` has to its index. An ambiguous match is an error."""
    column_indices = {}
    for name, column in columns.items():
        indices = find_matching_indices(column, header)
        if len(indices) > 1:
            raise InputError(
                f"{file}: {len(indices)} columns are named {header[indices[0]]!r}; "
                "rename all but one"
            )
        if indices:
            column_indices[name] = indices[0]
    return column_indices


def require_columns(file: object, columns: ColumnSpecs, header: Sequence[str]) -> dict[str, int]:
    """Return `locate_columns(...)`, or raise `InputError` if a required column is missing."""
    for column in columns.values():
        if column.required and not find_matching_indices(column, header):
            raise create_missing_column_error(file, column, header)
    return locate_columns(file, columns, header)


def create_missing_column_error(
    file: object, column: ColumnSpec, header: Collection[str]
) -> InputError:
    """Return an error that lists the file's columns, and the flags that select one."""
    message = (
        f"{file}: no column named {' or '.join(map(repr, column.headers))}; "
        f"its columns are {format_column_names(header) or 'unnamed'}."
    )
    if flag := COLUMN_FLAGS.get(column.setting_key or ""):
        message += (
            f" Choose one with {flag} NAME or --set {column.setting_key}=NAME. "
            "If that is a row of data, "
            "give positions from 1, as in --text-column 1 --label-column 2"
        )
    elif column.setting_key:
        message += f" Choose one with --set {column.setting_key}=NAME"
    return InputError(message)


def format_column_names(header: Collection[str]) -> str:
    names = [repr(name[:40]) for name in header if name.strip()]
    return ", ".join(names[:MAX_LISTED_COLUMNS] + ["..."] * (len(names) > MAX_LISTED_COLUMNS))
