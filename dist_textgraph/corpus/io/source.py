"""The unit of parallel reading."""

from dataclasses import dataclass

from dist_textgraph.config.data import FormatName
from dist_textgraph.storage.path import StoragePath


@dataclass(frozen=True)
class Source:
    """A file, part of a file or group of files that one worker reads independently."""

    path: StoragePath
    format: FormatName
    row_groups: range | None = None
    """For a partitioned Parquet file, the row groups to read. None means all of them."""
    document_paths: tuple[str, ...] = ()
    """For the `folders` format, the files to read, relative to `path`."""
    split_directory: str = ""
    """For the `folders` format, the split directory that contains all `document_paths`, if any."""
    path_columns: tuple[tuple[str, str], ...] = ()
    """(header, value) pairs that the path assigns to every row, as in `split=train/`."""
    forced_split: str | None = None
    """The split of every row, whatever the file says, as set by `--val-data` or `--test-data`."""

    def __str__(self) -> str:
        return str(self.path)
