import json
import subprocess
import sys

import pyarrow as pa
import pytest
from pydantic import ValidationError

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpec
from dist_textgraph.corpus.io.files import MAX_DOCUMENT_BYTES
from dist_textgraph.corpus.raw_batch import TARGET_BATCH_BYTES
from dist_textgraph.corpus.reader import read_source
from dist_textgraph.corpus.sources import find_sources
from dist_textgraph.errors import InputError
from tests.support.input_files import (
    HEADER,
    ROWS,
    TABLE_SUFFIXES,
    read_batches,
    read_labeled_texts,
    read_rows,
    write_file,
    write_table,
)


def test_every_format_gives_same_rows(table_path):
    assert read_rows(write_table(table_path)) == ROWS
    assert read_batches(table_path)[0].schema == pa.schema([(name, pa.string()) for name in HEADER])


def test_table_may_have_no_rows(table_path):
    assert read_rows(write_table(table_path, [])) == []


def test_blank_id_error_names_row(table_path):
    locations = {".parquet": "row 2", ".jsonl": "line 2", ".xlsx": "row 3"}
    location = locations.get(table_path.suffix, "line 3")
    with pytest.raises(InputError, match=f"{table_path.name}: {location} has a blank id"):
        read_rows(write_table(table_path, [("1", "a"), (" ", "b")], ["id", "text"]))


def test_labels_are_unicode_normalized(tmp_path):
    path = write_file(tmp_path / "data.csv", "text,label\nx,caf\u00e9\ny,cafe\u0301\n")
    assert {label for _, label in read_labeled_texts(path)} == {"caf\u00e9"}


@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "jsonl"])
def test_batch_size_is_bounded_for_long_documents(tmp_path, suffix):
    rows = [(f"{index} " + "word " * 100_000,) for index in range(24)]
    batches = read_batches(write_table(tmp_path / f"a.{suffix}", rows, ["text"]))
    assert max(batch.nbytes for batch in batches) <= 2 * TARGET_BATCH_BYTES
    assert [(text,) for batch in batches for text in batch["text"].to_pylist()] == rows


@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "jsonl"])
def test_oversized_document_is_rejected(tmp_path, suffix):
    path = write_table(tmp_path / f"a.{suffix}", [("x" * (MAX_DOCUMENT_BYTES + 1),)], ["text"])
    with pytest.raises(InputError, match=r"(row|line) [12] is over the limit of 16 MB"):
        read_rows(path)


def test_read_source_applies_custom_column_specs(tmp_path):
    records = [
        {"business_id": "a", "categories": ["Bars", "Food"], "attributes": {"WiFi": True}},
        {"business_id": "b", "categories": "Bars, Pubs", "attributes": {"WiFi": "no"}},
        {"business_id": "c", "categories": None, "attributes": None},
    ]
    path = write_file(tmp_path / "business.json", "\n".join(map(json.dumps, records)))
    settings = DataSettings()
    (source,) = find_sources(str(path), settings)
    columns = {
        "id": ColumnSpec(("id", "business_id"), required=True, reject_blank=True),
        "city": ColumnSpec(("city",)),
        "categories": ColumnSpec(("categories",), nested_policy="join"),
    }
    (batch,) = read_source(source, columns, settings)
    assert batch.to_pydict() == {
        "id": ["a", "b", "c"],
        "city": [None] * 3,
        "categories": ["Bars, Food", "Bars, Pubs", None],
    }
    with pytest.raises(InputError, match=r"line 1 has a list .* for its label"):
        read_rows(path, text_column="business_id", label_column="categories")


@pytest.mark.parametrize(
    "overrides",
    [{"encoding": "klingon"}, {"delimiter": ";;"}, {"format": "xml"}, {"test_share": 1}],
)
def test_invalid_data_settings_are_rejected(overrides):
    with pytest.raises(ValidationError):
        DataSettings(**overrides)


def test_settings_do_not_import_arrow_and_reader_does_not_import_pandas(tmp_path):
    for suffix in TABLE_SUFFIXES:
        write_table(tmp_path / f"split=train/a.{suffix}", [(1.0, None, True)], HEADER[:3])
    script = """
import sys
from dist_textgraph.config.data import DataSettings
assert "pyarrow" not in sys.modules
from dist_textgraph.corpus import reader, sources
settings = DataSettings()
for source in sources.find_sources(sys.argv[1], settings):
    assert list(reader.read_source(source, reader.get_document_columns(settings), settings))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
