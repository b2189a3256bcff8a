"""The `folders` format: one file per document, at `CLASS/FILE` or `SPLIT/CLASS/FILE`.

If there are no class directories, the files are unlabelled documents.
"""

from collections.abc import Iterator, Sequence

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.io.files import MAX_DOCUMENT_BYTES, open_text, wrap_read_errors
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import LocatedCells, RawBatch, batch_fixed_header_rows
from dist_textgraph.corpus.split_names import is_split_name, parse_split
from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

HEADER = ("id", "text", "label", "split")
UNLABELED_DIRECTORIES = ("unlabelled", "unlabeled", "unsup")
MAX_FILES_PER_SOURCE = 2_000


def partition_documents(root: StoragePath, paths: Sequence[str]) -> list[Source]:
    """Group `paths`, relative to `root`, into sources. Omit siblings of class directories."""
    sources = []
    for split_directory in _find_split_directories(root, paths) or [""]:
        prefix = f"{split_directory}/" if split_directory else ""
        split_paths = [path for path in paths if path.startswith(prefix)]
        class_paths = [path for path in split_paths if "/" in path.removeprefix(prefix)]
        document_paths = tuple(class_paths or split_paths)
        sources += [
            Source(
                root,
                "folders",
                document_paths=document_paths[start : start + MAX_FILES_PER_SOURCE],
                split_directory=split_directory,
            )
            for start in range(0, len(document_paths), MAX_FILES_PER_SOURCE)
        ]
    return sources


def _find_split_directories(root: StoragePath, paths: Sequence[str]) -> list[str]:
    """Return the top-level directories if they are splits, or [] if they are classes."""
    directories = list(dict.fromkeys(path.partition("/")[0] for path in paths if "/" in path))
    split_names = [name for name in directories if is_split_name(name) and parse_split(name)]
    other_names = [name for name in directories if not is_split_name(name)]
    with_subdirectories = {path.partition("/")[0] for path in paths if path.count("/") > 1}
    if other_names and with_subdirectories.intersection(split_names):
        raise InputError(
            f"{root}: {split_names[0]!r} names a split but {other_names[0]!r} does not. Use "
            "CLASS/FILE throughout or SPLIT/CLASS/FILE throughout, or select directories with a "
            "glob"
        )
    return directories if split_names and not other_names else []


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Read each of `source.document_paths` as a row whose id is that path."""
    return batch_fixed_header_rows(source, columns, HEADER, _read_rows(source, settings))


def _read_rows(source: Source, settings: DataSettings) -> Iterator[LocatedCells]:
    class_depth = 1 if source.split_directory else 0
    for path in source.document_paths:
        file = source.path / path
        with wrap_read_errors(file), open_text(file, settings.encoding, newline="") as stream:
            text = stream.read(MAX_DOCUMENT_BYTES + 1)  # Enough to fail the size check later.
        directories = path.split("/")[class_depth:-1]
        if not directories or directories[0].casefold() in UNLABELED_DIRECTORIES:
            yield path, (path, text, None, None)
        else:
            yield path, (path, text, directories[0], source.split_directory)
