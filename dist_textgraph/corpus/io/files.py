"""Open a local or remote file as bytes, text or lines, decompressing it by its suffix."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

MAX_DOCUMENT_BYTES = 16 * 2**20
MAX_LINE_CHARACTERS = 2 * MAX_DOCUMENT_BYTES
BOM_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
DOCUMENT_TOO_LARGE = f"is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MB for one document"


@contextmanager
def wrap_read_errors(file: object) -> Iterator[None]:
    """Convert any read failure in the block to an `InputError` that starts with `str(file)`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        # fsspec also raises this for a refused HTTP connection; only the cause distinguishes them.
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise InputError(f"{file}: no such file or directory{cause}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: {_describe_decoding_error(error)}") from error
    except Exception as error:  # Storage clients and decompressors have no narrower base class.
        raise InputError(f"{file}: cannot be read: {str(error) or type(error).__name__}") from error


def _describe_decoding_error(error: UnicodeDecodeError) -> str:
    nearby_bytes = error.object[max(error.start - 20, 0) : error.end + 20]
    return (
        f"not {error.encoding} text near {repr(nearby_bytes)[1:]}. For a corpus, "
        "specify the encoding: --set data.encoding=utf-8, utf-16, cp1252, latin-1 or gb18030. "
        "Save any other file as UTF-8"
    )


def _list_zip_members(archive: zipfile.ZipFile) -> list[str]:
    """Return the names of the archived files, excluding directories and macOS metadata."""
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    return [name for name in names if not name.endswith(("/", ".DS_Store"))]


def _open_zip_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = _list_zip_members(archive)
    if len(members) != 1:
        raise ValueError(f"the archive contains {len(members)} files, expected 1; extract it first")
    return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    ".zip": _open_zip_member,
}


def _normalize_path(file: StoragePath) -> PurePosixPath:
    """Return the path in lower case, without the query string of a signed URL."""
    path = file.path.partition("?")[0] if "://" in file.path else file.path
    return PurePosixPath(path.lower())


def is_compressed(file: StoragePath) -> bool:
    """Return whether the file name ends in one of the suffixes in `DECOMPRESSORS`."""
    return _normalize_path(file).suffix in DECOMPRESSORS


def get_uncompressed_name(file: StoragePath) -> str:
    """Return the lower-case name without a compression suffix: `a.csv` for `A.CSV.gz`."""
    path = _normalize_path(file)
    return path.stem if is_compressed(file) else path.name


def get_content_suffix(file: StoragePath) -> str:
    """Return the lower-case suffix of the uncompressed name: `.csv` for `A.CSV.gz`."""
    return PurePosixPath(get_uncompressed_name(file)).suffix


def read_zip_member_suffix(file: StoragePath) -> str:
    """Return the suffix of the only member of a zip archive, or "" for any other file."""
    if _normalize_path(file).suffix != ".zip":
        return ""
    with file.fs.open(file.path, "rb") as stream:
        members = _list_zip_members(zipfile.ZipFile(stream))
    return PurePosixPath(members[0].lower()).suffix if len(members) == 1 else ""


@contextmanager
def open_stream(file: StoragePath) -> Iterator[io.BufferedReader]:
    """Open the file's decompressed bytes for sequential reading."""
    decompress = DECOMPRESSORS.get(_normalize_path(file).suffix, io.BufferedReader)
    with file.fs.open(file.path, "rb") as raw_stream, decompress(raw_stream) as stream:
        yield stream


@contextmanager
def open_seekable(file: StoragePath) -> Iterator[IO[bytes]]:
    """Open the file for random access. A compressed file is decompressed into memory."""
    if is_compressed(file):
        with open_stream(file) as stream:
            yield io.BytesIO(stream.read())
    else:
        with file.fs.open(file.path, "rb", cache_type="none") as stream:
            yield stream


@contextmanager
def open_text(file: StoragePath, encoding: str | None, newline: str) -> Iterator[IO[str]]:
    """Open the file as text: as its byte-order mark says, or else as `encoding` or UTF-8."""
    with open_stream(file) as stream:
        if (marked_encoding := json.detect_encoding(stream.peek(4)[:4])) in BOM_ENCODINGS:
            encoding = marked_encoding
        with io.TextIOWrapper(stream, encoding or "utf-8", newline=newline) as text_stream:
            yield text_stream


def read_chunks(
    file: StoragePath, encoding: str | None, max_characters: int, newline: str = ""
) -> Iterator[tuple[int, str]]:
    """Yield (1-based line number, line with its terminator), cutting lines at `max_characters`."""
    line_number = 1
    with wrap_read_errors(file), open_text(file, encoding, newline) as text_stream:
        try:
            while chunk := text_stream.readline(max_characters):
                yield line_number, chunk
                line_number += len(chunk) < max_characters or chunk.endswith("\n")
        except UnicodeDecodeError as error:
            # The stream decodes a block of several lines at a time.
            decoded_text = error.object[: error.start].decode(error.encoding, "ignore")
            line_number += len(re.findall(newline or r"\r\n?|\n", decoded_text))
            problem = _describe_decoding_error(error)
            raise InputError(f"{file}: line {line_number} is {problem}") from error


def read_lines(
    file: StoragePath,
    encoding: str | None,
    newline: str = "",
    max_characters: int = MAX_LINE_CHARACTERS,
) -> Iterator[str]:
    """Yield the file's lines with their terminators.

    To bound memory, raise `InputError` when a line reaches `max_characters`.
    """
    for line_number, line in read_chunks(file, encoding, max_characters, newline):
        if len(line) == max_characters:
            raise InputError(f"{file}: line {line_number} {DOCUMENT_TOO_LARGE}")
        # Concatenated files may have a byte-order mark at the start of any line.
        yield line.removeprefix("\ufeff")


def read_nonblank_lines(
    file: StoragePath, encoding: str | None, max_characters: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, str]]:
    """Yield (1-based line number, line without its terminator) for each non-blank line."""
    for line_number, line in enumerate(read_lines(file, encoding, "", max_characters), 1):
        if line.strip():
            yield line_number, line.rstrip("\r\n")
