import pytest

from dist_textgraph.corpus.formats import sogou
from dist_textgraph.errors import InputError
from tests.support.chinese_news import format_sogou_record, write_news_file
from tests.support.input_files import read_rows, read_texts, write_file

RECORD = format_sogou_record()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RECORD + RECORD[:-20], "line 7 starts a record that has no </doc>"),
        (RECORD[:-20] + RECORD, "line 1 starts a record that has no </doc>"),
        (RECORD + RECORD.replace("</docno>", ""), "line 7 starts a record that is not"),
        (RECORD[6:] + RECORD, "line 1 has '<url>.* outside any <doc>"),
    ],
)
def test_malformed_record_error_names_file_and_line(tmp_path, content, message):
    write_news_file(tmp_path / "train.txt", "sogou", content)
    with pytest.raises(InputError, match=rf"train\.txt: {message}"):
        read_rows(tmp_path)


def test_settings_select_other_fields(tmp_path):
    path = write_news_file(tmp_path / "news.dat", "sogou", RECORD)
    rows = read_rows(path, id_column="docno", text_column="title")
    assert rows == [("d1", "标题", "sports", None)]
    assert read_texts(path, text_column="content") == ["正文"]
    with pytest.raises(InputError, match=r"no column named 'body'.*'title', 'content'"):
        read_rows(path, text_column="body")


@pytest.mark.parametrize(
    ("url", "expected_label"),
    [
        ("http://club.baobao.sohu.com/r.php?u=a.b.c", "baobao"),
        ("HTTPS://2008.Sohu.com:80", "2008"),
        ("http://mil.news.sina.com.cn/a", "news"),
        ("http://sina.com.cn/a", None),
        ("http://www.sohu.com/a", None),
        ("", None),
    ],
)
def test_label_is_channel_in_url(tmp_path, url, expected_label):
    path = write_news_file(tmp_path / "a.dat", "sogou", format_sogou_record(url=url))
    assert read_rows(path)[0][2] == expected_label


def test_records_parse_regardless_of_line_breaks_and_xml_wrapper(tmp_path):
    single_line_record = RECORD.replace("\n", "")
    self_closing_record = format_sogou_record("", "甲\n乙").replace("></contenttitle>", "/>")
    content = f'<?xml version="1.0"?>\n<docs>{single_line_record * 2}{self_closing_record}</docs>'
    path = write_news_file(tmp_path / "a.xml", "sogou", content)
    assert read_texts(path) == ["标题\n正文", "标题\n正文", "甲\n乙"]


def test_utf8_file_requires_encoding_setting(tmp_path):
    path = write_file(tmp_path / "a.dat", format_sogou_record("题", ""))
    with pytest.raises(InputError, match=r"not gb18030.*data\.encoding=utf-8"):
        read_rows(path)
    assert read_texts(path, encoding="utf-8") == ["题"]


def test_oversized_record_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(sogou, "MAX_DOCUMENT_BYTES", 200)
    content = RECORD + format_sogou_record(content="甲\n" * 200)
    with pytest.raises(InputError, match="line 7 is over the limit"):
        read_rows(write_news_file(tmp_path / "a.dat", "sogou", content))
