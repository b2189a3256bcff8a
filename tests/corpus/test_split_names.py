import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import read_rows, write_table


def test_split_synonyms_are_normalized(table_path):
    split_by_synonym = {
        " Training ": "train",
        "20news-bydate-train": "train",
        "DEV": "val",
        "validation": "val",
        "test set": "test",
        "unlabelled": None,
        "predict": None,
    }
    write_table(table_path, [("a", synonym) for synonym in split_by_synonym], ["text", "split"])
    assert [split for *_, split in read_rows(table_path)] == list(split_by_synonym.values())


def test_unknown_split_is_rejected(table_path):
    write_table(table_path, [("a", "train"), ("b", "tarin")], ["text", "split"])
    with pytest.raises(InputError, match="has the split 'tarin', which is not train"):
        read_rows(table_path)
