"""Convert texts and labels from the Python API to the Arrow columns that a file would give."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.exceptions import DataConversionWarning

from dist_textgraph.corpus.columns import ColumnSpec, require_columns
from dist_textgraph.corpus.io.files import DOCUMENT_TOO_LARGE, MAX_DOCUMENT_BYTES
from dist_textgraph.corpus.raw_batch import convert_to_text
from dist_textgraph.corpus.reader import normalize_label
from dist_textgraph.errors import InputError
from dist_textgraph.utils.unicode import replace_surrogates

_TABLE_COLUMNS = {"text": ColumnSpec(("text",), required=True), "name": ColumnSpec(("name",))}

Label = str | int | float | bool

UNLABELED_MARKER = -1
"""Among string labels, scikit-learn's marker of an unlabeled row. Among numbers, it is a class."""


def make_document_table(texts: Any) -> pa.Table:
    """Return a table of `id` (the row number), `text` and, if the input has one, `name`.

    `texts` is a sequence of strings, a table, a sequence of records or one record. The only column
    of a table is its text, whatever its header. A null text becomes "".
    """
    columns = _split_columns(texts, "X")
    values = list(columns.values())
    if len(columns) > 1:
        indices = require_columns("X", _TABLE_COLUMNS, list(map(str, columns)))
        arrays = {"text": _make_text_column(values[indices["text"]])}
        if "name" in indices:
            names = _make_column(values[indices["name"]], "names").to_pylist()
            arrays["name"] = _make_text_column([convert_to_text(name, "skip") for name in names])
            if len(names) != len(arrays["text"]):
                raise InputError(f"X has {len(arrays['text']):,} texts and {len(names):,} names")
    else:
        arrays = {"text": _make_text_column(values[0])}
    return pa.table({"id": pa.array(np.arange(len(arrays["text"]))).cast(pa.string()), **arrays})


def encode_labels(labels: Any) -> tuple[pa.StringArray, dict[str, Label]]:
    """Return each row's class name (null if unlabeled), and each name's most frequent label."""
    row_labels = _read_labels(labels)
    label_counts = Counter(label for label in row_labels if label is not None)
    name_by_label = {label: _format_class_name(label) for label in label_counts}
    label_by_name: dict[str, Label] = {}
    for label, _ in label_counts.most_common():
        if name := name_by_label[label]:
            label_by_name.setdefault(name, label)
    return pa.array(map(name_by_label.get, row_labels), pa.string()), label_by_name


def _read_labels(labels: Any) -> list[Any]:
    if labels is None:
        raise InputError("the classifier requires y to be passed, but the target y is None")
    columns = _split_columns(labels, "y")
    if len(columns) > 1:
        raise InputError(f"y should be a 1d array, got {len(columns)} columns")
    ((header, values),) = columns.items()
    if header is not None:
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    if not _is_arrow_column(values) and any(isinstance(value, str) for value in values):
        values = [None if _is_unlabeled_marker(value) else value for value in values]
    row_labels = _make_column(values, "labels").to_pylist()
    for label in row_labels:
        if not isinstance(label, Label | None) or label in (np.inf, -np.inf):
            raise InputError(f"a label must be a string, a finite number or a boolean: {label!r}")
    return row_labels


def _is_unlabeled_marker(value: object) -> bool:
    return isinstance(value, int | np.integer) and bool(value == UNLABELED_MARKER)


def _split_columns(data: Any, parameter_name: str) -> dict[Any, Any]:
    """Return the columns of `data` by header. One-dimensional data has the header None."""
    if isinstance(data, str | bytes):
        raise InputError(f"{parameter_name} must be a sequence, but got one text: {data[:40]!r}")
    if _is_arrow_column(data):
        return {None: data}
    if header := list(getattr(data, "column_names", getattr(data, "columns", ()))):
        return {name: data[name] for name in header}
    if _is_record(data):
        return {name: [value] for name, value in data.items()}
    if isinstance(data, Mapping):
        return dict(data) or {None: []}
    if not isinstance(data, Iterable) and hasattr(data, "__array__"):
        data = np.asarray(data)
    if isinstance(data, Set) or not isinstance(data, Iterable) or getattr(data, "ndim", 1) == 0:
        raise InputError(f"{parameter_name} must be a sequence, got {type(data).__name__}")
    return _transpose_rows(list(data) if isinstance(data, Iterator) else data, parameter_name)


def _is_record(data: Any) -> bool:
    """Return whether `data` is one row: a mapping with a string, or a row of a data frame."""
    if isinstance(data, Mapping):
        return any(isinstance(value, str | bytes) for value in data.values())
    if not hasattr(data, "iloc") or not data.index.is_unique:
        return False
    return any(isinstance(key, str) and key.lower() == "text" for key in data.index)


def _transpose_rows(rows: Any, parameter_name: str) -> dict[Any, Any]:
    first_row = next(iter(rows), None)
    if isinstance(first_row, Mapping) and all(isinstance(row, Mapping) for row in rows):
        header = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in header} or {None: rows}
    if not isinstance(first_row, list | tuple | np.ndarray):
        return {None: rows}
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == 1 for row in rows):
        raise InputError(f"{parameter_name} should be a 1d array, or have one value in each row")
    return {0: [row[0] for row in rows]}


def _is_arrow_column(values: object) -> bool:
    return isinstance(values, pa.Array | pa.ChunkedArray)


def _format_class_name(label: Label) -> str | None:
    # pandas stores an integer column that has missing values as floats.
    is_integral = isinstance(label, float) and label.is_integer()
    return normalize_label(str(int(label) if is_integral else label).strip()) or None


def _make_text_column(texts: Any) -> pa.ChunkedArray:
    column = _make_column(texts, "texts")
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        raise InputError(f"texts must be strings, not {column.type}")
    column = column.cast(pa.large_string()).fill_null("")
    byte_lengths = pc.binary_length(column).to_numpy()
    if byte_lengths.max(initial=0) > MAX_DOCUMENT_BYTES:
        raise InputError(f"text {byte_lengths.argmax()} {DOCUMENT_TOO_LARGE}")
    # A `pa.string()` array is limited to 2 GiB, so start a new chunk after every 1 GiB.
    chunk_starts = np.flatnonzero(np.diff(byte_lengths.cumsum() >> 30, prepend=-1)).tolist()
    chunks = [
        column[start:stop].combine_chunks().cast(pa.string())
        for start, stop in pairwise([*chunk_starts, len(column)])
    ]
    return pa.chunked_array(chunks, pa.string())


def _make_column(values: Iterable[Any], description: str) -> pa.ChunkedArray:
    if isinstance(values, pa.ChunkedArray):
        return values
    try:
        try:
            column = pa.array(values, from_pandas=True)
        except UnicodeError:
            values = [
                replace_surrogates(item) if isinstance(item, str) else item for item in values
            ]
            column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"the {description} are not one column of one type: {error}") from error
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
