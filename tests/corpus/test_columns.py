import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import HEADER, read_rows, write_table


def test_only_text_column_is_required(table_path):
    assert read_rows(write_table(table_path, [("hi",)], [" Text "])) == [(None, "hi", None, None)]


def test_settings_map_headers_to_columns(table_path):
    write_table(table_path, [("x", "hi", " pos ", "k")], ["text", "Body", "kind", "key"])
    overrides = {"text_column": "body", "label_column": "kind", "id_column": "key"}
    assert read_rows(table_path, **overrides) == [("k", "hi", "pos", None)]


@pytest.mark.parametrize("name", HEADER)
def test_column_named_in_settings_is_required(table_path, name):
    message = rf"{table_path.name}.*'other'.*'id', 'text', 'label', 'split'.*data\.{name}_column="
    with pytest.raises(InputError, match=message):
        read_rows(write_table(table_path), **{f"{name}_column": "other"})


def test_ambiguous_headers_are_rejected(table_path):
    with pytest.raises(InputError, match="2 columns are named"):
        read_rows(write_table(table_path, [("a", "b")], ["Text", "TEXT"]))
