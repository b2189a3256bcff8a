import pytest

from dist_textgraph.errors import InputError
from tests.support.chinese_news import FILE_CONTENTS, write_news_file
from tests.support.input_files import read_labeled_texts, read_rows, write_file


def test_file_names_determine_splits(tmp_path):
    for name in ("Train.txt", "dev.txt", "test.txt"):
        write_news_file(tmp_path / name, "thucnews", "甲\t 1\t\n")
    write_file(tmp_path / "vocab.txt", "甲\n乙\n")
    expected = [("finance", split) for split in ("train", "val", "test")]
    assert [row[2:] for row in read_rows(tmp_path)] == expected


def test_line_ending_in_tab_is_unlabeled(tmp_path):
    path = write_news_file(tmp_path / "test.txt", "thucnews", "乙\t\n")
    assert read_labeled_texts(path) == [("乙", None)]


@pytest.mark.parametrize("relative_path", ["", "a.txt"])
@pytest.mark.parametrize(
    ("class_file_content", "message"),
    [
        (None, r"a\.txt: THUCNews needs .*class\.txt"),
        ("\n", r"class\.txt: names no labels"),
        ("a\nb\na\n", r"class\.txt: line 3 repeats the label of line 1"),
    ],
)
def test_missing_or_invalid_class_file_is_rejected(
    tmp_path, relative_path, class_file_content, message
):
    write_file(tmp_path / "a.txt", FILE_CONTENTS["thucnews"])
    if class_file_content:
        write_file(tmp_path / "class.txt", class_file_content)
    with pytest.raises(InputError, match=message):
        read_rows(tmp_path / relative_path, format="thucnews")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            FILE_CONTENTS["thucnews"] + "\n甲\t2",
            "line 4 has the label 2, but class.txt names only 0 to 1",
        ),
        ("甲\t-1", "line 1 has the label -1"),
        ("甲 0\n乙 1\n", "line 1 does not end in a tab"),
    ],
)
def test_malformed_line_error_names_file_and_line(tmp_path, content, message):
    write_news_file(tmp_path / "train.txt", "thucnews", content)
    with pytest.raises(InputError, match=rf"train\.txt: {message}"):
        read_rows(tmp_path)
