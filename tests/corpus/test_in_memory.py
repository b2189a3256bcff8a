import pyarrow as pa
import pytest

from dist_textgraph.corpus.in_memory import encode_labels, make_document_table


@pytest.mark.parametrize(
    "texts", [["a", None], {"body": ["a", None]}, pa.table({"body": ["a", None]})]
)
def test_sequence_or_single_column_is_text(texts):
    assert make_document_table(texts).to_pydict() == {"id": ["0", "1"], "text": ["a", ""]}


def test_table_provides_text_and_name_columns():
    table = make_document_table({"stars": [5], "Name": [7.0], "Text": ["a"]})
    assert table.to_pydict() == {"id": ["0"], "text": ["a"], "name": ["7"]}


def test_integral_float_labels_are_named_as_integers():
    names, label_by_name = encode_labels([1.0, float("nan"), 2.5])
    assert names.to_pylist() == ["1", None, "2.5"]
    assert label_by_name == {"1": 1.0, "2.5": 2.5}
