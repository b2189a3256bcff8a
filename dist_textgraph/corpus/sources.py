"""Expand a file, directory or glob into sources, and determine the format of each."""

import glob
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import unquote

from dist_textgraph.config.data import DataSettings, FormatName, to_path_tuple
from dist_textgraph.corpus.format_detection import (
    CONTENT_DETECTED_FORMATS,
    detect_file_format,
    detect_file_formats,
)
from dist_textgraph.corpus.formats import (
    FORMAT_BY_SUFFIX,
    FORMATS,
    class_directories,
    parquet,
    textgcn,
    thucnews,
)
from dist_textgraph.corpus.io.files import (
    get_content_suffix,
    read_zip_member_suffix,
    wrap_read_errors,
)
from dist_textgraph.corpus.io.listing import (
    drop_compressed_duplicates,
    list_directory_files,
    list_glob_files,
)
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.split_names import find_split_names, parse_split
from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

log = logging.getLogger(__name__)

FORMAT_HINT = f"Specify the format with --set data.format={'|'.join(FORMATS)}"
HIVE_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


def find_corpus_sources(settings: DataSettings) -> list[Source]:
    """Return the sources of `data.path`, then those of `data.val_path` and `data.test_path`."""
    held_out_paths = {
        "val": to_path_tuple(settings.val_path),
        "test": to_path_tuple(settings.test_path),
    }
    held_out_sources = [
        replace(source, forced_split=split)
        for split, paths in held_out_paths.items()
        for path in paths
        for source in find_sources(path, settings)
    ]
    held_out_keys = set(map(_identify_source, held_out_sources))
    splits = _infer_splits_from_paths([PurePath(path).name for path in settings.paths])
    sources = []
    for path in settings.paths:
        split = splits.get(PurePath(path).name)
        split_column = (("split", split),) if split else ()
        for source in find_sources(path, settings):
            if _identify_source(source) not in held_out_keys:  # a directory may contain them
                path_columns = tuple((dict(split_column) | dict(source.path_columns)).items())
                sources.append(replace(source, path_columns=path_columns))
    sources += held_out_sources
    for (name, *_), count in Counter(map(_identify_source, sources)).items():
        if count > 1:
            raise InputError(f"{name} is given {count} times, which would repeat its rows")
    return sources


def _identify_source(source: Source) -> tuple[object, ...]:
    return str(source), source.row_groups, source.document_paths


def find_sources(path: str, settings: DataSettings) -> list[Source]:
    """Return the sources of a file, directory or glob in row order, or raise `InputError`."""
    if not path.strip():
        raise InputError(f"the data path is blank: {path!r}")
    with wrap_read_errors(path):
        input_path = StoragePath.from_url(path)
        try:
            entry = input_path.fs.info(input_path.path)
        except FileNotFoundError:
            if not glob.has_magic(input_path.path):
                raise
            root, file_sizes = list_glob_files(input_path)
        else:
            if entry["type"] != "directory":
                return _find_file_sources(input_path, entry["size"], settings)
            root, file_sizes = input_path, list_directory_files(input_path)
        if not file_sizes:
            raise InputError(f"{path}: no files found")
        return _find_directory_sources(root, file_sizes, settings)


def _find_file_sources(
    file: StoragePath, file_size: int | None, settings: DataSettings
) -> list[Source]:
    if settings.format == "folders":
        raise InputError(f"{file}: data.format='folders' requires a directory, but this is a file")
    format_name = settings.format or _infer_format_from_suffix(file)
    if format_name is None and get_content_suffix(file) == ".txt" and textgcn.find_text_file(file):
        format_name = "textgcn"
    format_name = format_name or detect_file_format(file, settings)
    if format_name is None:
        raise InputError(
            f"{file}: the suffix is not one of {', '.join(FORMAT_BY_SUFFIX)}, and the content is "
            f"in no format that can be detected. {FORMAT_HINT}"
        )
    return _partition_source(Source(file, format_name), file_size)


def _find_directory_sources(
    root: StoragePath, file_sizes: dict[str, int], settings: DataSettings
) -> list[Source]:
    """Read the files under `root` as a TextGCN pair, else as tables, else as single documents."""
    file_pairs = textgcn.find_file_pairs(root, file_sizes)
    if settings.format == "textgcn" or (file_pairs and settings.format is None):
        if len(file_pairs) != 1:
            raise InputError(
                f"{root}: contains {len(file_pairs)} pairs of NAME.txt and corpus/NAME.txt, "
                "expected 1. Pass the path of one NAME.txt"
            )
        metadata_name, text_name = file_pairs.popitem()
        sources, used_names = [Source(root / metadata_name, "textgcn")], {metadata_name, text_name}
    elif table_formats := _find_table_formats(root, file_sizes, settings):
        table_formats = {
            name: table_formats[name] for name in drop_compressed_duplicates(root, table_formats)
        }
        sources = _make_table_sources(root, table_formats, file_sizes)
        used_names = set(table_formats)
        if "thucnews" in table_formats.values():
            used_names.update(name for name in file_sizes if thucnews.is_class_file(root / name))
    else:
        document_names = _select_document_files(root, list(file_sizes), settings)
        sources = class_directories.partition_documents(root, document_names)
        used_names = {name for source in sources for name in source.document_paths}
    if skipped := [name for name in file_sizes if name not in used_names]:
        examples = ", ".join(skipped[:5]) + (", ..." if len(skipped) > 5 else "")
        log.warning("%s: skipped %d file(s) not in the corpus: %s", root, len(skipped), examples)
    return sources


def _find_table_formats(
    root: StoragePath, file_sizes: dict[str, int], settings: DataSettings
) -> dict[str, FormatName]:
    """Map each file that is a table to its format. Return {} if the files are single documents."""
    if settings.format == "folders":
        return {}
    if settings.format in CONTENT_DETECTED_FORMATS:
        if formats := detect_file_formats(root, file_sizes, settings):
            return formats
        raise InputError(f"{root}: contains only {thucnews.CLASS_FILE_NAME}, and no documents")
    if settings.format:
        return dict.fromkeys(file_sizes, settings.format)
    formats = {
        name: format_name
        for name in file_sizes
        if (format_name := _infer_format_from_suffix(root / name))
    }
    nested_names = [name for name in file_sizes if "/" in name and name not in formats]
    if formats and len(nested_names) > len(formats):
        raise InputError(
            f"{root}: contains both tables, such as {next(iter(formats))}, and directories of "
            f"other files, such as {nested_names[0]}. Select the tables with a glob, or read one "
            "directory per class with --set data.format=folders"
        )
    return formats or detect_file_formats(root, file_sizes, settings)


def _make_table_sources(
    root: StoragePath, table_formats: dict[str, FormatName], file_sizes: dict[str, int]
) -> list[Source]:
    splits = _infer_splits_from_paths(list(table_formats))
    sources = []
    for name, format_name in table_formats.items():
        split_column = {"split": splits[name]} if name in splits else {}
        path_columns = tuple((split_column | _parse_hive_partitions(name)).items())
        source = Source(root / name, format_name, path_columns=path_columns)
        sources += _partition_source(source, file_sizes[name])
    return sources


def _select_document_files(
    root: StoragePath, names: Sequence[str], settings: DataSettings
) -> Sequence[str]:
    if settings.format or any("/" in name for name in names):
        return names
    # Without class directories, only the suffix indicates that a file is a document.
    if text_names := [name for name in names if get_content_suffix(root / name) == ".txt"]:
        return text_names
    raise InputError(
        f"{root}: no file has a known format ({names[0]}, ...), and an archive of several files "
        f"must be extracted. {FORMAT_HINT}"
    )


def _infer_format_from_suffix(file: StoragePath) -> FormatName | None:
    with wrap_read_errors(file):
        format_name = FORMAT_BY_SUFFIX.get(get_content_suffix(file))
        return format_name or FORMAT_BY_SUFFIX.get(read_zip_member_suffix(file))


def _partition_source(source: Source, file_size: int | None) -> list[Source]:
    """Partition a Parquet file for parallel reading. Other formats are read by one worker."""
    if file_size == 0:
        log.warning("%s: the file is empty", source)
    if source.format != "parquet":
        return [source]
    with wrap_read_errors(source):
        return parquet.partition_source(source, file_size or 0)


def _infer_splits_from_paths(names: Sequence[str]) -> dict[str, str]:
    """Map paths such as `train.csv` and `test/0.csv` to the split name that each contains.

    Return {} unless the paths name at least two different splits.
    """
    splits = {}
    for name in names:
        split_names = find_split_names(name)
        if len(split_names) == 1 and "=" not in name:
            splits[name] = split_names[0]
    return splits if len(set(map(parse_split, splits.values()))) > 1 else {}


def _parse_hive_partitions(name: str) -> dict[str, str]:
    """Return the columns that Spark and Arrow store as `key=value` directories in a path."""
    pairs = [directory.split("=", 1) for directory in name.split("/")[:-1] if "=" in directory]
    return {key: "" if value == HIVE_NULL_VALUE else unquote(value) for key, value in pairs}
