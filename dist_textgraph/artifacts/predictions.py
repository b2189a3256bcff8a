"""The predictions table, and its Parquet, CSV and JSON Lines writers."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import PurePosixPath
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dist_textgraph.errors import InputError
from dist_textgraph.evaluation.predictions import ClassPredictions
from dist_textgraph.storage.path import StoragePath

Writer = Callable[[IO[bytes], pa.Schema, Iterator[pa.RecordBatch]], None]


def create_prediction_rows(
    ids: pa.Array, predictions: ClassPredictions, classes: list[str]
) -> pa.RecordBatch:
    """Return the columns `id`, `predicted`, `confidence` and `prob_CLASS` for each class."""
    columns = {
        "id": ids,
        "predicted": pa.array(classes).take(predictions.class_indices),
        "confidence": predictions.confidence,
    }
    by_class = np.ascontiguousarray(predictions.probabilities.T)
    columns |= {f"prob_{name}": column for name, column in zip(classes, by_class, strict=True)}
    return pa.record_batch(columns)


def get_probabilities(rows: pa.RecordBatch | pa.Table) -> NDArray[np.float32]:
    """Return the `prob_CLASS` columns as a (rows, classes) matrix."""
    return np.column_stack([rows[name] for name in rows.schema.names if name.startswith("prob_")])


def _write_parquet(file: IO[bytes], schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(file, schema, use_dictionary=["predicted"]) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(file: IO[bytes], schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    with pyarrow.csv.CSVWriter(file, schema) as writer:
        for batch in batches:
            columns = [*map(_escape_csv_formulas, batch.columns[:2]), *batch.columns[2:]]
            writer.write_batch(pa.record_batch(columns, schema))


def _escape_csv_formulas(cells: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate as a formula.

    A sign followed by a single word is kept: it calls no function, and is a common id or label.
    """
    is_signed_word = pc.match_substring_regex(cells, r"^[+-][\w.-]*$")
    escaped_cells = pc.replace_substring_regex(cells, r"^([=+\-@\t\r])", r"'\1")
    return pc.if_else(is_signed_word, cells, escaped_cells)


def _write_jsonl(file: IO[bytes], _: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    for batch in batches:
        lines = (f"{json.dumps(row, ensure_ascii=False)}\n" for row in batch.to_pylist())
        file.write("".join(lines).encode())


WRITERS: dict[str, Writer] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
}


def get_writer(path: StoragePath) -> Writer:
    suffix = PurePosixPath(path.path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"{path}: the output file name must end in {', '.join(WRITERS)}")
    return WRITERS[suffix]


def write_predictions(path: StoragePath, batches: Iterable[pa.RecordBatch]) -> None:
    """Write one or more `batches` atomically, in the format that the suffix of `path` names."""
    batches = iter(batches)
    first_batch = next(batches)
    with path.open_atomic_writer() as stream:
        get_writer(path)(stream, first_batch.schema, chain([first_batch], batches))
