import gzip

import pytest

from tests.support.input_files import read_texts, write_csv_files, write_documents, write_file


def test_files_are_listed_in_natural_order(tmp_path):
    names = ["day-1/part-2.csv", "day-1/part-10.CSV", "day-2/part-1.tsv", "day-11/part-1.csv"]
    write_csv_files(tmp_path, *reversed(names))
    for pattern in ("", "day-*", "**"):
        assert read_texts(tmp_path / pattern) == names
    assert read_texts(tmp_path / "*/*.csv") == [names[0], names[3]]


@pytest.mark.parametrize("pattern", ["", "*", "**"])
def test_temporary_files_and_output_directories_are_ignored_silently(tmp_path, caplog, pattern):
    write_csv_files(tmp_path, "a.csv", "_b.csv")
    write_csv_files(tmp_path, ".a.csv.crc", "~$a.xlsx", "_SUCCESS", ".cache/a.csv")
    write_csv_files(tmp_path, "runs/1/run.json", "runs/1/model/a.csv")
    write_csv_files(tmp_path, "graph/graph.json", "graph/a.csv")
    assert read_texts(tmp_path / pattern) == ["_b.csv", "a.csv"]
    assert not caplog.text


def test_backups_and_macos_icons_are_ignored(tmp_path):
    write_documents(tmp_path, "a/1.txt", "a/1.txt~", "a/Icon\r", "a/icon")
    assert read_texts(tmp_path) == ["in a/1.txt", "in a/icon"]


def test_compressed_duplicate_of_table_is_skipped(tmp_path, caplog):
    write_csv_files(tmp_path, "a.csv")
    for name in "ab":
        write_file(tmp_path / f"{name}.csv.gz", gzip.compress(f"text\n{name}.csv\n".encode()))
    assert read_texts(tmp_path) == read_texts(tmp_path, format="csv") == ["a.csv", "b.csv"]
    assert "a.csv.gz" in caplog.text


def test_existing_path_with_glob_characters_is_literal(tmp_path):
    write_csv_files(tmp_path, "data[1].csv", "data1.csv", "set[a]/b[2].csv")
    assert read_texts(tmp_path / "data[1].csv") == ["data[1].csv"]
    assert read_texts(tmp_path / "set[a]") == ["set[a]/b[2].csv"]


def test_symlinks_are_followed(tmp_path):
    write_csv_files(tmp_path, "real/a.csv")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(tmp_path / "real")
    assert read_texts(tmp_path / "data") == read_texts(tmp_path / "data/*") == ["real/a.csv"]
