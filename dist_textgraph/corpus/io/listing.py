"""List the files under a directory or glob, ignoring temporary files and this program's output."""

import glob
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

from dist_textgraph.corpus.io.files import get_uncompressed_name, is_compressed
from dist_textgraph.storage.path import StoragePath

IGNORED_NAME_PATTERN = re.compile(
    # Hidden, lock, backup and operating system files.
    r"\..*|~\$.*|.*~|Icon\r|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|.*_\$folder\$"
    # Markers that Spark and Hadoop write.
    r"|_SUCCESS|_temporary|_(common_|spark_)?metadata|_(started|committed)_.*"
    # The data directory of an interrupted graph build.
    r"|data-[0-9a-f]{16}",
    re.IGNORECASE,
)
OUTPUT_MARKER_NAMES = ("run.json", "graph.json")
"""A subdirectory that contains one of these files is a run or a stored graph, not input."""


def list_directory_files(root: StoragePath) -> dict[str, int]:
    """Map the relative path of each file under `root` to its size in bytes, in natural order."""
    return _sort_naturally(dict(_walk_files(root, prefix="")))


def list_glob_files(pattern: StoragePath) -> tuple[StoragePath, dict[str, int]]:
    """Return the directory above the first wildcard, and the matching files relative to it.

    The files are sized and ordered as in `list_directory_files`. Matching directories are listed
    recursively.
    """
    root_path = "/".join(takewhile(lambda part: not glob.has_magic(part), pattern.path.split("/")))
    root = replace(pattern, path=root_path)

    @cache
    def is_within_output(directory: str) -> bool:
        return bool(directory) and (
            is_within_output(posixpath.dirname(directory))
            or any((root / directory / marker).exists() for marker in OUTPUT_MARKER_NAMES)
        )

    file_sizes: dict[str, int] = {}
    for path, entry in pattern.fs.glob(pattern.path, detail=True).items():
        name = path.removeprefix(root_path).strip("/")
        if path.endswith("/") and entry["type"] == "file":
            continue  # An object store's placeholder for a directory.
        is_ignored = any(map(IGNORED_NAME_PATTERN.fullmatch, name.split("/")))
        if is_ignored or is_within_output(posixpath.dirname(name)):
            continue
        if _is_directory(root / name, entry):
            file_sizes.update(_walk_files(root / name, prefix=f"{name}/" if name else ""))
        else:
            file_sizes[name] = entry["size"]
    return root, _sort_naturally(file_sizes)


def find_child(directory: StoragePath, name: str) -> StoragePath | None:
    """Return the entry of `directory` called `name`, ignoring case and compression suffixes."""
    exact_match = directory / name
    if exact_match.exists():  # An HTTP server may serve the file without listing its directory.
        return exact_match
    expected_name = get_uncompressed_name(exact_match)
    children = (directory / child_name for child_name in directory.list_directory())
    return next(
        (child for child in children if get_uncompressed_name(child) == expected_name), None
    )


def drop_compressed_duplicates(root: StoragePath, names: Collection[str]) -> list[str]:
    """Drop each archive whose extracted file is also in `names`, so that no row is read twice."""
    uncompressed_names = [name.lower() for name in names if not is_compressed(root / name)]
    stems = {*uncompressed_names, *(name.rpartition(".")[0] for name in uncompressed_names)}
    return [
        name
        for name in names
        if not (is_compressed(root / name) and name.lower().rpartition(".")[0] in stems)
    ]


def _walk_files(directory: StoragePath, prefix: str) -> Iterator[tuple[str, int]]:
    """Yield (`prefix` + relative path, size) for each file under `directory`, recursively."""
    entries = {
        posixpath.basename(entry["name"].rstrip("/")): entry
        for entry in directory.fs.ls(directory.path, detail=True)
        # An object store may list the placeholder of the directory among its contents.
        if entry["name"].rstrip("/") != directory.path.rstrip("/")
    }
    if prefix and any(marker in entries for marker in OUTPUT_MARKER_NAMES):
        return
    for name, entry in entries.items():
        if IGNORED_NAME_PATTERN.fullmatch(name):
            continue
        if _is_directory(directory / name, entry):
            yield from _walk_files(directory / name, f"{prefix}{name}/")
        else:
            yield prefix + name, entry["size"]


def _is_directory(child: StoragePath, entry: dict[str, Any]) -> bool:
    if entry.get("islink"):
        return child.fs.isdir(child.path)
    return entry["type"] == "directory"


def _sort_naturally(file_sizes: dict[str, int]) -> dict[str, int]:
    """Sort by path, comparing digit sequences as numbers: `part-2` precedes `part-10`."""

    def make_sort_key(path: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", path)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path

    return {path: file_sizes[path] for path in sorted(file_sizes, key=make_sort_key)}
