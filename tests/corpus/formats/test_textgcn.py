import gzip

import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import (
    NATIVE_SAMPLES,
    read_rows,
    read_texts,
    requires_native_samples,
    write_file,
)


def write_file_pair(directory, texts):
    """Write `texts` and a three-line metadata file, and return the latter's path."""
    write_file(directory / "corpus/sample.txt", texts)
    metadata = "07\t20news-bydate-train\t1\n8\ttest\t0\n9\ttraining\t0"
    return write_file(directory / "sample.txt", metadata)


def test_text_file_is_latin1_and_split_only_at_newlines(tmp_path):
    metadata_path = write_file_pair(tmp_path, b"caf\xe9\x85 a\rb\r\n\nlast")
    expected = [
        ("07", "café\x85 a\rb", "1", "train"),
        ("8", "", "0", "test"),
        ("9", "last", "0", "train"),
    ]
    assert read_rows(metadata_path) == read_rows(tmp_path) == expected


@pytest.mark.parametrize(
    "names",
    [
        ("R8.TXT", "corpus/R8.TXT"),
        ("R8.txt", "Corpus/r8.txt"),
        ("R8.txt", "corpus/R8.txt.gz"),
        ("R8.txt.gz", "corpus/R8.txt.gz"),
        ("data/R8.txt", "data/corpus/R8.txt"),
    ],
)
def test_pair_is_found_regardless_of_case_compression_and_depth(tmp_path, caplog, names):
    for name, content in zip(names, (b"1\ttest\tx\n", b"a\n"), strict=True):
        write_file(tmp_path / name, gzip.compress(content) if name.endswith(".gz") else content)
    assert read_rows(tmp_path) == read_rows(tmp_path / names[0]) == [("1", "a", "x", "test")]
    assert not caplog.text


def test_missing_text_file_is_named(tmp_path):
    metadata_path = write_file(tmp_path / "a.txt", "1\ttest\tx\n")
    with pytest.raises(InputError, match=r"its text file .*corpus/a\.txt does not exist"):
        read_rows(metadata_path, format="textgcn")


def test_metadata_may_have_extra_cells_only_if_blank(tmp_path):
    metadata_path = write_file(tmp_path / "a.txt", "1\ttest\tx\t\r2\ttrain\t\t\r")
    write_file(tmp_path / "corpus/a.txt", "a\nb\n")
    assert read_rows(metadata_path) == [("1", "a", "x", "test"), ("2", "b", None, "train")]
    with pytest.raises(InputError, match="line 1 is not a name, a split and a label"):
        read_rows(write_file(metadata_path, "1\ttest\tx\ty\n2\ttest\tx\n"))


@pytest.mark.parametrize("line_count", [2, 5])
def test_unequal_line_counts_are_rejected(tmp_path, line_count):
    with pytest.raises(InputError, match=rf"has 3 lines and .*corpus/sample\.txt has {line_count}"):
        read_rows(write_file_pair(tmp_path, "a\n" * line_count))


def test_utf8_text_file_requires_encoding_setting(tmp_path):
    metadata_path = write_file_pair(tmp_path, "a\n中文\ncafé\n")
    with pytest.raises(InputError, match=r"line 2 looks like UTF-8.*data\.encoding=utf-8"):
        read_rows(metadata_path)
    assert read_texts(metadata_path, encoding="utf-8") == ["a", "中文", "café"]


@requires_native_samples
@pytest.mark.parametrize("name", ["mr", "r8", "ohsumed"])
def test_published_pairs_are_read(name):
    ids, texts, labels, splits = zip(*read_rows(NATIVE_SAMPLES / name), strict=True)
    assert len(set(ids)) == 200
    assert all(texts)
    assert all(labels)
    assert set(splits) == {"train", "test"}
