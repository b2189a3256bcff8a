import csv
import io
import random

import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import HEADER, ROWS, read_rows, read_texts, write_file, write_table


def format_csv(**dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([HEADER, *ROWS])
    return buffer.getvalue()


CSV_VARIANTS = {
    "bom": format_csv().encode("utf-8-sig"),
    "concatenated-with-boms": "\ufeff"
    + format_csv().replace("003", "\ufeffid,text,label,split\r\n003"),
    "semicolons": format_csv(delimiter=";"),
    "separator-directive": "sep=:\r\n" + format_csv(delimiter=":"),
    "all-quoted": format_csv(quoting=csv.QUOTE_ALL),
    "all-quoted-tabs": format_csv(quoting=csv.QUOTE_ALL, delimiter="\t"),
    "carriage-returns": format_csv().replace("\r\n", "\r"),
    "titles": "Reviews, by month;;;\r\nExported;2024;;\r\n;;;\r\n" + format_csv(delimiter=";"),
    "empty-rows": "\n" + format_csv().replace("\r\n", "\r\n,,,\r\n\r\n  \r\n"),
    "trailing-delimiters": format_csv(lineterminator=",,\r\n"),
    "no-final-newline": format_csv().rstrip(),
    "concatenated": format_csv().replace("003", "id,text,label,split\r\n003"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_spreadsheet_export_variants_give_same_rows(tmp_path, variant):
    assert read_rows(write_file(tmp_path / "a.csv", CSV_VARIANTS[variant])) == ROWS


def test_spaces_after_delimiters_are_dropped_only_if_header_has_them(tmp_path):
    assert read_texts(write_file(tmp_path / "a.csv", 'id, "text"\n1, "a, b"\n')) == ["a, b"]
    assert read_texts(write_file(tmp_path / "a.csv", "id,text\n1, a\n")) == [" a"]


def test_skipped_title_rows_are_logged(tmp_path, caplog):
    read_rows(write_file(tmp_path / "a.csv", CSV_VARIANTS["titles"]))
    assert "skipped 2 title row" in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_special_characters_round_trip_across_batches(tmp_path, suffix):
    rng = random.Random(0)
    fragments = ['"', ",", ";", "\n", "\r\n", " ", "é", "word", "\x85"]
    rows = [(str(i), "".join(rng.choices(fragments, k=rng.randrange(30)))) for i in range(20_000)]
    path = write_table(tmp_path / f"a.{suffix}", rows, ["id", "text"])
    assert [row[:2] for row in read_rows(path)] == rows


@pytest.mark.parametrize("header", [("id", "text", "label"), ("text", "id"), ("id", "text")])
def test_unescaped_quotes_in_tsv_do_not_merge_rows(tmp_path, header):
    texts = ['"open', "plain", 'a 5"', '"Hi" he said', '"again', '"', 'mid"dle', '"last']
    records = [{"id": str(index), "text": text, "label": "x"} for index, text in enumerate(texts)]
    rows = [header, *([record[name] for name in header] for record in records)]
    content = "".join("\t".join(row) + "\n" for row in rows)
    assert read_texts(write_file(tmp_path / "a.tsv", content)) == texts


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('1,"open,x\n2,b,y\n', "line 2 has a quote that is not closed"),
        ('1,"a\nb",x\n2,"open,x\n3,"c",y\n', "line 4 has a quote that is not closed"),
    ],
)
def test_unclosed_quote_is_rejected(tmp_path, body, message):
    with pytest.raises(InputError, match=rf"a\.csv: {message}"):
        read_rows(write_file(tmp_path / "a.csv", f"id,text,label\n{body}"))


def test_quoted_empty_cell_in_single_column_is_a_document(tmp_path):
    assert read_texts(write_file(tmp_path / "a.csv", 'text\na\n""\n\nb\n')) == ["a", "", "b"]


def test_settings_select_format_and_delimiter(tmp_path):
    path = write_file(tmp_path / "a.dat", "id^text\n1^a, b\n")
    with pytest.raises(InputError, match=r"--set data\.format="):
        read_rows(path)
    assert read_texts(path, format="csv", delimiter="^") == ["a, b"]
