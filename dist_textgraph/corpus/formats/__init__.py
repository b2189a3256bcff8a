"""The registry of input formats.

To add a format, write a module with a `read_batches` function, register it in `FORMATS`, and add
its name to `FormatName`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from dist_textgraph.config.data import DataSettings, FormatName
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.formats import (
    class_directories,
    delimited,
    excel,
    fasttext,
    jsonl,
    lines,
    parquet,
    sogou,
    textgcn,
    thucnews,
    toutiao,
)
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import RawBatch


class FormatSpec(NamedTuple):
    """How to recognize and parse one input format."""

    read_batches: Callable[[Source, ColumnSpecs, DataSettings], Iterator[RawBatch]]
    """Parses the requested columns of a source. Raises `InvalidRowError` for a malformed row."""
    location_unit: str
    """The word that precedes a row's location in an error message."""
    suffixes: tuple[str, ...] = ()
    """File suffixes that imply this format."""


FORMATS: dict[FormatName, FormatSpec] = {
    "parquet": FormatSpec(parquet.read_batches, "row", (".parquet", ".parq", ".pq")),
    "csv": FormatSpec(delimited.read_batches, "line", (".csv",)),
    "tsv": FormatSpec(delimited.read_batches, "line", (".tsv", ".tab")),
    "jsonl": FormatSpec(jsonl.read_batches, "line", (".jsonl", ".ndjson", ".json")),
    "xlsx": FormatSpec(excel.read_batches, "row", (".xlsx", ".xlsm")),
    "fasttext": FormatSpec(fasttext.read_batches, "line"),
    "lines": FormatSpec(lines.read_batches, "line"),
    "folders": FormatSpec(class_directories.read_batches, "file"),
    "textgcn": FormatSpec(textgcn.read_batches, "line"),
    "thucnews": FormatSpec(thucnews.read_batches, "line"),
    "toutiao": FormatSpec(toutiao.read_batches, "line"),
    "sogou": FormatSpec(sogou.read_batches, "line"),
}
FORMAT_BY_SUFFIX = {suffix: name for name, spec in FORMATS.items() for suffix in spec.suffixes}
