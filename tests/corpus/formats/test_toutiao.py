import pytest

from dist_textgraph.errors import InputError
from tests.support.chinese_news import FILE_CONTENTS, write_news_file
from tests.support.input_files import read_rows

VALID_LINES = FILE_CONTENTS["toutiao"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_LINES + "72_!_103_!_news", "line 3 has 3 field"),
        ("72_!_103_!_a_!_b_!_c_!_d\n" + VALID_LINES, "line 1 has 6 field"),
        ("id_!_code_!_name_!_title_!_words\n" + VALID_LINES, "line 1 has 'code' where"),
    ],
)
def test_malformed_line_error_names_file_and_line(tmp_path, content, message):
    write_news_file(tmp_path / "train.txt", "toutiao", content)
    with pytest.raises(InputError, match=rf"train\.txt: {message}"):
        read_rows(tmp_path)


def test_settings_select_other_fields(tmp_path):
    path = write_news_file(tmp_path / "items.txt", "toutiao")
    rows = read_rows(path, id_column="item_id", text_column="keywords")
    assert rows[0][:2] == ("71", "足球,联赛")
