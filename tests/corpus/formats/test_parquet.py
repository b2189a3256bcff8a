import datetime
import pickle
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.formats import parquet
from dist_textgraph.corpus.sources import find_sources
from dist_textgraph.errors import InputError
from tests.support.input_files import read_rows, read_texts, write_table


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (pa.array(["a", None]).dictionary_encode(), "a"),
        (pa.array(["a", None], pa.large_string()), "a"),
        (pa.array(["é".encode(), None]), "é"),
        (pa.array([0.1, None], pa.float32()), "0.1"),
        (pa.array([2**63 + 1, None], pa.uint64()), "9223372036854775809"),
        (pa.array([Decimal("3.00"), None]), "3"),
        (pa.array([datetime.date(2024, 1, 2), None]), "2024-01-02"),
        (pa.nulls(2), None),
    ],
)
def test_arrow_types_are_converted_to_text(tmp_path, labels, expected):
    pq.write_table(pa.table({"text": ["a", None], "label": labels}), tmp_path / "a.parquet")
    assert read_rows(tmp_path) == [(None, "a", expected, None), (None, "", None, None)]


@pytest.mark.parametrize(("value", "message"), [(b"\xff", "not UTF-8"), (["a"], "a list")])
def test_non_text_values_are_rejected(tmp_path, value, message):
    with pytest.raises(InputError, match=f"row 1 has .*{message}.* column 'text'"):
        read_rows(write_table(tmp_path / "a.parquet", [(value,)], ["text"]))


def test_large_file_is_partitioned_by_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "TARGET_SOURCE_BYTES", 1_000)
    path, ids = tmp_path / "a.parquet", [str(index) for index in range(500)]
    pq.write_table(pa.table({"id": ids, "text": ids}), path, row_group_size=30)
    sources = find_sources(str(path), DataSettings())
    assert 1 < len(sources) < 17
    assert pickle.loads(pickle.dumps(sources)) == sources
    assert read_texts(path) == ids
    pq.write_table(pa.table({"id": [*ids[:-1], ""], "text": ids}), path, row_group_size=30)
    with pytest.raises(InputError, match="row 500 has a blank id"):
        read_rows(path)
