"""The Toutiao news corpus: one item per line, with `_!_` between its fields."""

from collections.abc import Iterator

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.io.files import read_nonblank_lines
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    InvalidRowError,
    LocatedCells,
    RawBatch,
    batch_fixed_header_rows,
)

# `text` is only the title, as in the published task, because the keywords leak the category.
# `item_id` is not used as `id`, because it is not guaranteed to be unique.
HEADER = ("item_id", "code", "label", "text", "keywords")
SEPARATOR = "_!_"


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse each non-blank line into the fields of `HEADER`."""
    return batch_fixed_header_rows(source, columns, HEADER, _read_rows(source, settings))


def _read_rows(source: Source, settings: DataSettings) -> Iterator[LocatedCells]:
    for line_number, line in read_nonblank_lines(source.path, settings.encoding):
        cells = line.split(SEPARATOR)
        if len(cells) != len(HEADER):
            raise InvalidRowError(
                line_number,
                f"has {len(cells)} field(s) but Toutiao has {len(HEADER)}: id, category code, "
                f"category name, title and keywords, separated by {SEPARATOR}",
            )
        category_code = cells[1].strip()
        if category_code and not category_code.lstrip("-").isdecimal():
            # Without this check, a header line would become a class with one row.
            raise InvalidRowError(
                line_number, f"has {cells[1][:60]!r} where a numeric category code is expected"
            )
        yield line_number, cells
