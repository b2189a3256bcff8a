"""fastText's format: a document per line, with `__label__NAME` among its words."""

import re
from collections.abc import Iterator

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.io.files import read_nonblank_lines
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import LocatedCells, RawBatch, batch_fixed_header_rows

HEADER = ("text", "label")
LABEL_PATTERN = re.compile(r"(?<!\S)__label__(\S+)(?:\s+,(?!\S))?\s*")
"""fastText's own scripts put ` , ` between the label and the text."""


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse each non-blank line. A line with no label is unlabelled."""
    return batch_fixed_header_rows(source, columns, HEADER, _read_rows(source, settings))


def _read_rows(source: Source, settings: DataSettings) -> Iterator[LocatedCells]:
    for line_number, line in read_nonblank_lines(source.path, settings.encoding):
        labels = list(dict.fromkeys(match[1] for match in LABEL_PATTERN.finditer(line)))
        yield line_number, (LABEL_PATTERN.sub("", line).strip(), labels)
