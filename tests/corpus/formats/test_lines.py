import pytest

from tests.support.input_files import read_texts, write_file

DOCUMENTS = ["my invoice, again", '"where is; the parcel', "text", "a, b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("header", [[], ["Text"]])
def test_each_line_is_a_document(tmp_path, encoding, newline, header):
    documents = [document for document in DOCUMENTS if not header or "," not in document]
    path = write_file(tmp_path / "a.txt", newline.join(header + documents).encode(encoding))
    assert read_texts(path) == documents
