import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import (
    create_zip,
    read_rows,
    read_texts,
    write_csv_files,
    write_documents,
    write_file,
    write_table,
)


def test_unrecognized_and_empty_files_are_logged(tmp_path, caplog):
    write_csv_files(tmp_path, "a.csv", "README.md")
    write_file(tmp_path / "b.csv", "")
    assert read_texts(tmp_path) == ["a.csv"]
    assert "README.md" in caplog.text
    assert "b.csv: the file is empty" in caplog.text


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("a/1.txt", "b/1.txt")])
def test_multi_file_zip_is_rejected_alone_and_skipped_once_extracted(tmp_path, caplog, names):
    write_file(tmp_path / "download.zip", create_zip("text\nhi\n", names))
    with pytest.raises(InputError, match=r"download\.zip.*must be extracted"):
        read_rows(tmp_path)
    write_csv_files(tmp_path, *names)
    assert len(read_rows(tmp_path)) == 2
    assert "download.zip" in caplog.text


def test_hive_partition_directories_become_columns(tmp_path):
    write_table(tmp_path / "split=dev/label=a%2Fb/0.parquet", [("x",)], ["text"])
    null_partition = tmp_path / "split=test/label=__HIVE_DEFAULT_PARTITION__"
    write_table(null_partition / "0.parquet", [("y",)], ["text"])
    assert read_rows(tmp_path) == [(None, "x", "a/b", "val"), (None, "y", None, "test")]


def test_file_names_determine_split_only_if_they_name_several(tmp_path):
    for name in ("imdb_Train.csv", "test-00000.csv", "unsupervised/0.csv"):
        write_file(tmp_path / name, "text,label\nx,-1\n")
    expected = [("-1", "train"), ("-1", "test"), (None, None)]
    assert [row[2:] for row in read_rows(tmp_path)] == expected
    assert [row[2:] for row in read_rows(tmp_path / "test-*.csv")] == [("-1", None)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.csv", "no such file"),
        ("*.csv", "no files found"),
        ("empty", "no files found"),
        ("pickles", "no file has a known format"),
    ],
)
def test_path_without_readable_files_is_rejected(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    write_file(tmp_path / "pickles/a.pkl", "")
    with pytest.raises(InputError, match=message) as error_info:
        read_rows(tmp_path / name)
    assert name in str(error_info.value)


def test_table_next_to_class_directories_requires_format_setting(tmp_path):
    write_documents(tmp_path, "a/1.txt", "b/1.txt", "index.csv")
    with pytest.raises(InputError, match=r"index\.csv.*data\.format=folders"):
        read_rows(tmp_path)
    assert read_texts(tmp_path, format="folders") == ["in a/1.txt", "in b/1.txt"]
