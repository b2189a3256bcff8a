import zipfile
from contextlib import suppress

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dist_textgraph.storage.path import StoragePath


def test_interrupted_write_preserves_previous_file(tmp_path):
    directory = StoragePath.from_url(tmp_path)
    (directory / "file").write_bytes(b"old")

    def write_and_interrupt():
        with (directory / "file").open_atomic_writer() as stream:
            stream.write(b"half")
            assert (directory / "file").read_bytes() == b"old"
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert (directory / "file").read_bytes() == b"old"
    assert directory.list_directory() == ["file"]


def test_remove_does_not_expand_glob_characters(tmp_path):
    directory = StoragePath.from_url(f"memory://{tmp_path}")
    for name in ("run1", "run[1]"):
        (directory / name / "file").write_bytes(b"")
    (directory / "run[1]").remove()
    assert directory.fs.find(directory.path) == [(directory / "run1" / "file").path]


class EagerFileSystem(MemoryFileSystem):
    """Publishes a file on close despite autocommit=False, as Azure's and HDFS's do."""

    def _open(self, path, mode="rb", autocommit=True, **options):
        return super()._open(path, mode, autocommit=True, **options)


@pytest.mark.parametrize("protocol", ["abfs", "hdfs"])
def test_failed_remote_write_preserves_previous_file(tmp_path, monkeypatch, protocol):
    monkeypatch.setattr(EagerFileSystem, "protocol", protocol)
    file = StoragePath(EagerFileSystem(skip_instance_cache=True), f"{tmp_path}/file")
    file.write_bytes(b"old")
    with suppress(ZeroDivisionError), file.open_atomic_writer() as stream:
        stream.write(b"half")
        raise ZeroDivisionError
    assert file.read_bytes() == b"old"
    with file.open_atomic_writer() as stream:
        stream.write(b"new")
    assert (file.read_bytes(), file.parent.list_directory()) == (b"new", ["file"])


def test_url_of_file_in_archive_opens_that_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        archive.writestr("data/a.csv", "content")
    file = StoragePath.from_url(f"zip://data::file://{tmp_path}/corpus.zip") / "a.csv"
    assert StoragePath.from_url(file.url).read_bytes() == b"content"
