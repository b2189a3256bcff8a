"""Plain text with one unlabelled document per line."""

from collections.abc import Iterator

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.formats.tabular import Header, extract_records
from dist_textgraph.corpus.io.files import read_lines
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import RawBatch, batch_records

HEADER = Header(match_count=1, row_number=0, names=["text"], title_row_count=0)


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Read each non-blank line as a document."""
    lines = enumerate(read_lines(source.path, settings.encoding), 1)
    rows = ((line_number, [line.rstrip("\r\n")]) for line_number, line in lines)
    return batch_records(columns, HEADER.names, extract_records(source, columns, HEADER, rows))
