"""TextGCN's file pair.

Each line of the metadata file `NAME.txt` has a document's id, split and label, tab-separated.
The same line of the text file `corpus/NAME.txt` has its text.
"""

import re
from collections.abc import Collection, Iterator
from itertools import zip_longest

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.io.files import get_content_suffix, get_uncompressed_name, read_lines
from dist_textgraph.corpus.io.listing import drop_compressed_duplicates, find_child
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    InvalidRowError,
    LocatedCells,
    RawBatch,
    batch_fixed_header_rows,
)
from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

HEADER = ("id", "split", "label", "text")
TEXT_DIRECTORY = "corpus"
MISDECODED_UTF8_PATTERN = re.compile("[\xc2\xc3\xce-\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
"""An accented letter, curly quote or Chinese character in UTF-8 that was decoded as Latin-1."""


def find_text_file(metadata_file: StoragePath) -> StoragePath | None:
    """Return `corpus/NAME.txt` for the metadata file `NAME.txt`, if it exists."""
    directory = find_child(metadata_file.parent, TEXT_DIRECTORY)
    return find_child(directory, metadata_file.name) if directory else None


def find_file_pairs(root: StoragePath, names: Collection[str]) -> dict[str, str]:
    """Map each metadata file among `names` to its text file, if that is also among `names`."""
    # Both files of a pair have the same key: (the metadata file's directory, the file name).
    text_name_by_key = {}
    for name in names:
        *ancestors, directory, _ = f"/{name}".split("/")
        if directory.lower() == TEXT_DIRECTORY and get_content_suffix(root / name) == ".txt":
            text_name_by_key["/".join(ancestors), get_uncompressed_name(root / name)] = name
    if not text_name_by_key:
        return {}
    keys = {
        name: (f"/{name}".rpartition("/")[0], get_uncompressed_name(root / name))
        for name in drop_compressed_duplicates(root, names)
    }
    return {name: text_name_by_key[key] for name, key in keys.items() if key in text_name_by_key}


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Read the metadata file `source.path` and its text file, line by line."""
    return batch_fixed_header_rows(source, columns, HEADER, _read_rows(source, settings))


def _read_rows(source: Source, settings: DataSettings) -> Iterator[LocatedCells]:
    text_file = find_text_file(source.path)
    if text_file is None:
        expected_path = source.path.parent / TEXT_DIRECTORY / source.path.name
        raise InputError(f"{source}: its text file {expected_path} does not exist")
    metadata_lines = read_lines(source.path, settings.encoding)
    # As in TextGCN's code, only "\n" ends a line, and a lone "\r" is part of the text.
    text_lines = read_lines(text_file, settings.encoding or "latin-1", newline="\n")
    line_pairs = zip_longest(metadata_lines, text_lines, fillvalue="")
    for line_number, (metadata, text) in enumerate(line_pairs, 1):
        if not metadata.strip() and not text.strip():
            continue
        if not metadata or not text:
            metadata_line_count = line_number - 1 + bool(metadata) + sum(1 for _ in metadata_lines)
            text_line_count = line_number - 1 + bool(text) + sum(1 for _ in text_lines)
            raise InputError(
                f"{source} has {metadata_line_count} lines and {text_file} has {text_line_count}; "
                "the counts must be equal"
            )
        if not (settings.encoding or text.isascii()) and MISDECODED_UTF8_PATTERN.search(text):
            raise InputError(
                f"{text_file}: line {line_number} looks like UTF-8, but TextGCN's files are "
                "Latin-1. Specify --set data.encoding=utf-8 or --set data.encoding=latin-1"
            )
        cells = metadata.rstrip("\r\n").split("\t")
        if len(cells) < 3 or "".join(cells[3:]).strip():
            raise InvalidRowError(
                line_number, "is not a name, a split and a label separated by tabs"
            )
        yield line_number, (*cells[:3], text.rstrip("\r\n"))
