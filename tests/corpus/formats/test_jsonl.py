import json

import pytest

from dist_textgraph.corpus.formats import jsonl
from dist_textgraph.corpus.raw_batch import MAX_BATCH_ROWS
from dist_textgraph.errors import InputError
from tests.support.input_files import HEADER, ROWS, read_rows, read_texts, write_file


def test_records_may_omit_keys(tmp_path):
    content = '{"label": 1}\n\n{}\r\n{"text": "a\u2028b\\ud83d"}\n{"Text": "c", "split": "dev"}'
    assert read_rows(write_file(tmp_path / "a.ndjson", content)) == [
        (None, "", "1", None),
        (None, "", None, None),
        (None, "a\u2028b?", None, None),
        (None, "c", None, "val"),
    ]


@pytest.mark.parametrize("separator", ["\r", "\n\ufeff"])
def test_carriage_return_or_bom_may_separate_records(tmp_path, separator):
    path = write_file(tmp_path / "a.jsonl", f'{{"text": "a"}}{separator}{{"text": "b"}}')
    assert read_texts(path) == ["a", "b"]


@pytest.mark.parametrize("ids_first", [True, False])
def test_id_key_in_only_some_batches_is_rejected(tmp_path, ids_first):
    lines = ['{"text": "a"}\n', '{"text": "a", "id": 1}\n']
    content = lines[ids_first] * MAX_BATCH_ROWS + lines[not ids_first]
    with pytest.raises(InputError, match=f"line {1 + ids_first * MAX_BATCH_ROWS} has a blank id"):
        read_rows(write_file(tmp_path / "a.jsonl", content))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("chunk_characters", [1, 7, 2**20])
def test_json_array_gives_same_rows_at_any_chunk_size(
    tmp_path, monkeypatch, indent, chunk_characters
):
    monkeypatch.setattr(jsonl, "CHUNK_CHARACTERS", chunk_characters)
    content = json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=indent)
    assert read_rows(write_file(tmp_path / "a.json", f"\n{content}\n")) == ROWS
    assert read_rows(write_file(tmp_path / "empty.json", "[ ]")) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"},\n{"text": "b"', r"\(item 2\) is not JSON"),
        ('[{"text": "a"}', r"\(item 2\) does not follow a comma"),
        ('[{"text": "a"}]\n[{"text": "b"}]', r"\(item 2\) does not follow a comma"),
        ('[{"text": "a"},\n"b"]', r"line 2 \(item 2\) is not an object"),
    ],
)
def test_malformed_json_array_is_rejected(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(write_file(tmp_path / "a.json", content))
