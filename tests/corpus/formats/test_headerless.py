import csv

import pandas as pd
import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import ingest_documents, read_labeled_texts, write_file, write_table

ROWS = [(f'item {index} is "here", thanks', ["id", "en", "fr"][index % 3]) for index in range(12)]
CHINESE_ROWS = [(f"今天的第{index}条新闻", ["体育", "财经"][index % 2]) for index in range(12)]


def write_rows(path, rows, delimiter="\t", encoding="utf-8", prefix=""):
    with path.open("w", encoding=encoding, newline="") as file:
        file.write(prefix)
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.mark.parametrize("rows", [ROWS, CHINESE_ROWS, ROWS * 4])
@pytest.mark.parametrize("prefix", ["", "\r\nExported today\r\n\r\n"])
@pytest.mark.parametrize(
    ("name", "delimiter", "encoding"),
    [
        ("a.csv", ",", "utf-8"),
        ("a.csv", ";", "utf-8-sig"),
        ("a.tsv", "\t", "utf-8"),
        ("a.txt", "\t", "utf-16"),
    ],
)
def test_text_and_label_are_inferred(tmp_path, rows, prefix, name, delimiter, encoding):
    reordered = [(index, label, text) for index, (text, label) in enumerate(rows)]
    for table in (rows, reordered):
        path = write_rows(tmp_path / name, table, delimiter, encoding, prefix)
        assert read_labeled_texts(path) == rows


def test_first_label_may_be_spelled_differently(tmp_path):
    rows = [(ROWS[1][0], "EN"), *ROWS]
    assert read_labeled_texts(write_rows(tmp_path / "a.tsv", rows)) == rows


def test_workbook_needs_no_header(tmp_path):
    assert read_labeled_texts(write_table(tmp_path / "a.xlsx", ROWS[1:], ROWS[0])) == ROWS


def test_numeric_labels_need_no_class_file(tmp_path):
    rows = [(text, str(index % 2)) for index, (text, _) in enumerate(CHINESE_ROWS)]
    assert read_labeled_texts(write_rows(tmp_path / "train.txt", rows)) == rows


def test_unpaired_quotes_do_not_hide_the_columns(tmp_path):
    rows = [(f'"open quote {index}', "ab"[index % 2]) for index in range(12)]
    path = write_file(tmp_path / "a.tsv", "".join(f"{text}\t{label}\n" for text, label in rows))
    assert read_labeled_texts(path) == rows


def test_header_with_other_names_is_not_data(tmp_path):
    with pytest.raises(InputError, match=r"its columns are 'Customer review', 'language'"):
        read_labeled_texts(write_rows(tmp_path / "a.tsv", [("Customer review", "language"), *ROWS]))


def test_ambiguous_columns_are_selected_by_number(tmp_path):
    rows = [(str(index % 2 + 2), f"title {index}", f"body {index}") for index in range(8)]
    path = write_rows(tmp_path / "a.csv", rows, ",")
    with pytest.raises(InputError, match=r"'2', 'title 0', 'body 0'.*--text-column 1"):
        read_labeled_texts(path)
    expected = [(body, label) for label, _, body in rows]
    assert read_labeled_texts(path, text_column="3", label_column="1") == expected
    assert read_labeled_texts(path, text_column="3") == expected


def test_header_of_numbers_is_matched_by_name(tmp_path):
    path = write_rows(tmp_path / "a.csv", [(0, 1), *ROWS], ",")
    assert read_labeled_texts(path, text_column="0", label_column="1") == ROWS


@pytest.mark.parametrize("has_index", [False, True])
def test_pandas_default_header_is_not_data(tmp_path, has_index):
    pd.DataFrame(ROWS).to_csv(tmp_path / "a.csv", index=has_index)
    pd.DataFrame(ROWS).to_excel(tmp_path / "a.xlsx", index=has_index)
    assert read_labeled_texts(tmp_path / "a.csv") == read_labeled_texts(tmp_path / "a.xlsx") == ROWS


def test_timestamps_are_not_text(tmp_path):
    rows = [(f"2020-01-01 10:{index:02}:00", *row) for index, row in enumerate(ROWS)]
    assert read_labeled_texts(write_rows(tmp_path / "a.csv", rows, ",")) == ROWS


def test_shards_must_agree_on_the_label_column(tmp_path):
    write_rows(tmp_path / "a.tsv", [(i, label, text) for i, (text, label) in enumerate(ROWS)])
    write_rows(tmp_path / "b.tsv", [(7, "", text) for text, _ in ROWS])
    with pytest.raises(InputError, match=r"b\.tsv.*in column 1, but those of .*a\.tsv in column 2"):
        ingest_documents(tmp_path, path=str(tmp_path))
