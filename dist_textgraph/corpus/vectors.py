"""Stream pretrained word vectors from word2vec's text format or from Parquet."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dist_textgraph.corpus.formats import FORMAT_BY_SUFFIX
from dist_textgraph.corpus.io.files import (
    get_content_suffix,
    open_seekable,
    read_nonblank_lines,
    wrap_read_errors,
)
from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

BATCH_ROWS = 4096
MAX_WIDTH = 4096

TokenFilter = Callable[[pa.StringArray], NDArray[np.bool_]]
"""Returns a mask of the tokens whose vectors are needed."""
VectorBatch = tuple[pa.StringArray, NDArray[np.float32]]
"""Tokens, and their vectors with shape (token count, width)."""


def read_vectors(path: str, token_filter: TokenFilter) -> Iterator[VectorBatch]:
    """Yield the vectors of the tokens that pass `token_filter`.

    There is at least one batch, which may be empty, and all batches have the same width.
    """
    file = StoragePath.from_url(path)
    is_parquet = FORMAT_BY_SUFFIX.get(get_content_suffix(file)) == "parquet"
    read_batches = _read_parquet_vectors if is_parquet else _read_text_vectors
    width = 0
    with wrap_read_errors(file):
        for tokens, vectors in read_batches(file, token_filter):
            width = width or vectors.shape[1]
            if vectors.shape[1] != width or not 2 <= width <= MAX_WIDTH:
                raise InputError(
                    f"{file}: vectors must all have the same width, from 2 to {MAX_WIDTH}; "
                    f"got {sorted({width, vectors.shape[1]})}"
                )
            if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
                raise InputError(
                    f"{file}: the vector of {tokens[is_finite.argmin()]} is not finite"
                )
            yield tokens, vectors
    if not width:
        raise InputError(f"{file}: there are no vectors")


def compute_vectors_fingerprint(path: str) -> str:
    """Validate the first batch, and hash it with the file size: a full read may take minutes."""
    tokens, vectors = next(read_vectors(path, lambda tokens: np.ones(len(tokens), bool)))
    file = StoragePath.from_url(path)
    description = f"{file.fs.size(file.path)} {tokens.to_pylist()}"
    return hashlib.sha256(description.encode() + vectors.tobytes()).hexdigest()


def _read_parquet_vectors(file: StoragePath, token_filter: TokenFilter) -> Iterator[VectorBatch]:
    with open_seekable(file) as stream:
        parquet_file = pq.ParquetFile(stream)
        headers = {name.strip().lower(): name for name in parquet_file.schema_arrow.names}
        if not {"token", "vector"} <= set(headers):
            raise InputError(f"{file}: needs the columns token and vector, but has {list(headers)}")
        token_header, vector_header = headers["token"], headers["vector"]
        for rows in parquet_file.iter_batches(BATCH_ROWS, columns=[token_header, vector_header]):
            rows = rows.drop_null()
            tokens, vector_lists = rows[token_header].cast(pa.string()), rows[vector_header]
            widths = pc.list_value_length(vector_lists).unique().to_pylist()
            if len(widths) > 1:
                raise InputError(f"{file}: has vectors of both {widths[0]} and {widths[1]} numbers")
            if widths:
                values = vector_lists.flatten().to_numpy(zero_copy_only=False).astype(np.float32)
                vectors, selected_mask = values.reshape(len(rows), widths[0]), token_filter(tokens)
                yield tokens.filter(selected_mask), vectors[selected_mask]


def _read_text_vectors(file: StoragePath, token_filter: TokenFilter) -> Iterator[VectorBatch]:
    """Read lines of a token and its numbers. Only the selected tokens' numbers are parsed."""
    lines = ((number, line.replace("\t", " ")) for number, line in read_nonblank_lines(file, None))
    first_line = next(lines, None)
    if first_line is None:
        return
    width, is_header = _parse_first_line(file, *first_line)
    first_vector_lines = list(islice(lines, 1)) if is_header else [first_line]
    for line_number, line in first_vector_lines:
        if _parse_vector(file, line_number, line, width) is None:
            raise InputError(
                f"{file}: line {line_number} has more than the {width} numbers of line 1"
            )
    vector_lines = chain(first_vector_lines, lines)
    while batch := list(islice(vector_lines, BATCH_ROWS)):
        tokens = pa.array([line.partition(" ")[0] for _, line in batch], pa.string())
        vector_by_index = {
            index: vector
            for index in np.flatnonzero(token_filter(tokens))
            if (vector := _parse_vector(file, *batch[index], width)) is not None
        }
        indices = np.array(list(vector_by_index), int)
        vectors = np.array(list(vector_by_index.values()), np.float32)
        yield tokens.take(indices), vectors.reshape(len(indices), width)


def _parse_first_line(file: StoragePath, line_number: int, line: str) -> tuple[int, bool]:
    """Return the vector width, and whether `line` is word2vec's optional "COUNT WIDTH" header."""
    token, _, remainder = line.partition(" ")  # `split()` would also split at a no-break space.
    fields = remainder.split()
    if not fields:
        raise InputError(
            f"{file}: line {line_number} is not a token and numbers, with spaces between them"
        )
    is_header = len(fields) == 1 and token.isdecimal() and fields[0].isdecimal()
    return int(fields[0]) if is_header else len(fields), is_header


def _parse_vector(
    file: StoragePath, line_number: int, line: str, width: int
) -> NDArray[np.float32] | None:
    """Return the line's vector, or None if its token contains a space, as a few in GloVe do."""
    fields = line.partition(" ")[2].split()
    try:
        vector = np.array(fields[-width:], np.float32)
    except ValueError:
        vector = None
    if vector is None or len(vector) != width:
        raise InputError(
            f"{file}: line {line_number} is not a token and {width} numbers, "
            "with spaces between them"
        )
    return vector if len(fields) == width else None
