import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import read_rows, write_file


def test_data_value_named_text_is_not_a_header(tmp_path):
    path = write_file(tmp_path / "a.csv", "body,kind\none,image\ntwo,text\nthree,image\n")
    with pytest.raises(InputError, match="its columns are 'body', 'kind'"):
        read_rows(path)


@pytest.mark.parametrize(
    ("body", "message"),
    [("1,a, b,x\n", "line 2 has 4 cell"), ("1,a,x\n2,cut sho", "line 3 has 2 cell")],
)
def test_row_with_wrong_cell_count_is_rejected(tmp_path, body, message):
    with pytest.raises(InputError, match=rf"a\.csv: {message}"):
        read_rows(write_file(tmp_path / "a.csv", f"id,text,label\n{body}"))
