import bz2
import gzip
import lzma
import uuid

import fsspec
import pyarrow as pa
import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import (
    ROWS,
    create_zip,
    read_rows,
    read_texts,
    write_file,
    write_table,
)

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": create_zip,
}


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_compressed_file_is_read_unless_truncated(table_path, codec):
    content = COMPRESSORS[codec](write_table(table_path).read_bytes())
    compressed_path = table_path.with_name(f"{table_path.name}.{codec}")
    assert read_rows(write_file(compressed_path, content)) == ROWS
    with pytest.raises(InputError, match=f"{compressed_path.name}: cannot be read"):
        read_rows(write_file(compressed_path, content[:-6]))


def test_zip_has_format_of_its_only_member(tmp_path):
    one_member = create_zip("text\nhi\n", ["a.csv", "__MACOSX/._a.csv"])
    assert read_texts(write_file(tmp_path / "a.zip", one_member)) == ["hi"]
    two_members = create_zip("text\nhi\n", ["a.csv", "b.csv"])
    with pytest.raises(InputError, match=r"b\.zip.*contains 2 files"):
        read_rows(write_file(tmp_path / "b.zip", two_members))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_byte_order_mark_selects_encoding(tmp_path, encoding):
    path = write_file(tmp_path / "a.csv", "\ufefftext\ncafé noir\n".encode(encoding))
    assert read_texts(path) == read_texts(path, encoding="cp1252") == ["café noir"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("line_number", [2, 3, 5000])
def test_decoding_error_names_line_and_setting(tmp_path, newline, line_number):
    lines = ["text", *["plain"] * (line_number - 2), "café noir", "plain"]
    path = write_file(tmp_path / "a.csv", newline.join(lines).encode("cp1252"))
    message = rf"a\.csv: line {line_number} is not utf-8.*--set data\.encoding="
    with pytest.raises(InputError, match=message):
        read_rows(path)
    assert read_texts(path, encoding="cp1252") == lines[1:]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl"])
def test_read_error_names_truncated_file(tmp_path, suffix):
    write_table(tmp_path / f"part-0.{suffix}")
    truncated_path = write_table(tmp_path / f"part-1.{suffix}")
    write_file(truncated_path, truncated_path.read_bytes()[:-30])
    with pytest.raises(InputError, match=truncated_path.name):
        read_rows(tmp_path)


@pytest.fixture
def memory_storage():
    filesystem, root_url = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    yield filesystem, root_url
    filesystem.rm(root_url, recursive=True)


def test_url_is_read_as_file_directory_or_glob(table_path, memory_storage):
    filesystem, root_url = memory_storage
    file_url = f"{root_url}/{table_path.name}"
    filesystem.pipe(file_url, write_table(table_path).read_bytes())
    assert read_rows(file_url) == read_rows(root_url) == read_rows(f"{root_url}/data.*") == ROWS


def test_storage_error_names_file(memory_storage, monkeypatch):
    def raise_connection_failure(*args, **kwargs):
        raise RuntimeError("could not connect")

    filesystem, root_url = memory_storage
    filesystem.pipe(f"{root_url}/a.csv", b"text\na\n")
    monkeypatch.setattr(type(filesystem), "_open", raise_connection_failure)
    with pytest.raises(InputError, match=r"a\.csv: cannot be read: could not connect"):
        read_rows(root_url)
