"""The THUCNews corpus: lines of `TEXT<tab>LABEL_INDEX`, with the label names in `class.txt`."""

import re
from collections.abc import Iterator

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.io.files import get_uncompressed_name, read_nonblank_lines
from dist_textgraph.corpus.io.listing import find_child
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    InvalidRowError,
    LocatedCells,
    RawBatch,
    batch_fixed_header_rows,
)
from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

HEADER = ("text", "label")
CLASS_FILE_NAME = "class.txt"
LINE_PATTERN = re.compile(r"(.*)\t *(-?[0-9]{1,9})\s*")
FORMAT_HINT = "For a directory with one document per file, use --set data.format=folders"


def is_class_file(file: StoragePath) -> bool:
    """Return whether `file` is named `class.txt`, ignoring case and compression suffixes."""
    return get_uncompressed_name(file) == CLASS_FILE_NAME


def find_class_file(data_file: StoragePath) -> StoragePath | None:
    """Return the `class.txt` in the directory of `data_file`, if it exists."""
    return find_child(data_file.parent, CLASS_FILE_NAME)


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse each non-blank line. A line with nothing after its last tab is unlabelled."""
    return batch_fixed_header_rows(source, columns, HEADER, _read_rows(source, settings))


def _read_rows(source: Source, settings: DataSettings) -> Iterator[LocatedCells]:
    label_names = _read_label_names(source, settings)
    for line_number, line in read_nonblank_lines(source.path, settings.encoding):
        if match := LINE_PATTERN.fullmatch(line):
            label_index = int(match[2])
            if not 0 <= label_index < len(label_names):
                raise InvalidRowError(
                    line_number,
                    f"has the label {match[2]}, but {CLASS_FILE_NAME} names only 0 to "
                    f"{len(label_names) - 1}",
                )
            yield line_number, (match[1], label_names[label_index])
        elif line.rstrip(" ").endswith("\t"):
            yield line_number, (line.rpartition("\t")[0], None)
        else:
            raise InvalidRowError(
                line_number,
                f"does not end in a tab and a label index, as THUCNews requires. {FORMAT_HINT}",
            )


def _read_label_names(source: Source, settings: DataSettings) -> list[str]:
    class_file = find_class_file(source.path)
    if class_file is None:
        raise InputError(
            f"{source}: THUCNews needs {source.path.parent / CLASS_FILE_NAME}, with one label "
            f"name per line, but that file does not exist. {FORMAT_HINT}"
        )
    line_number_by_label: dict[str, int] = {}
    for line_number, line in read_nonblank_lines(class_file, settings.encoding):
        first_line_number = line_number_by_label.setdefault(line.strip(), line_number)
        if first_line_number != line_number:
            raise InputError(
                f"{class_file}: line {line_number} repeats the label of line {first_line_number}"
            )
    if not line_number_by_label:
        raise InputError(f"{class_file}: names no labels; expected one label name per line")
    return list(line_number_by_label)
