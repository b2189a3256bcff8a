import pytest

from tests.support.input_files import read_labeled_texts, write_table


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, None, -1], ["3", None, "-1"]),
        ([3.0, float("nan"), 0.5], ["3", None, "0.5"]),
        ([True, False, None], ["true", "false", None]),
    ],
)
def test_typed_values_are_converted_to_text(tmp_path, suffix, values, expected):
    rows = [("a", value) for value in values]
    path = write_table(tmp_path / f"a.{suffix}", rows, ["text", "label"])
    assert [label for _, label in read_labeled_texts(path)] == expected
