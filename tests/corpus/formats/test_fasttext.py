import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import read_labeled_texts, write_file


@pytest.mark.parametrize("name", ["a.txt", "cooking.train", "corpus"])
def test_label_may_be_anywhere_or_absent(tmp_path, name):
    content = "__label__a one two\r\n\n__label__b , three\nfour __label__a\n__label__b\tfive\nsix\n"
    assert read_labeled_texts(write_file(tmp_path / name, content)) == [
        ("one two", "a"),
        ("three", "b"),
        ("four", "a"),
        ("five", "b"),
        ("six", None),
    ]


def test_several_labels_are_rejected(tmp_path):
    path = write_file(tmp_path / "a.txt", "__label__a one\n__label__a __label__b two\n")
    with pytest.raises(InputError, match="line 2 has a list"):
        read_labeled_texts(path)
