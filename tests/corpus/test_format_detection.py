import gzip

import pytest

from dist_textgraph.corpus import format_detection
from tests.support.chinese_news import (
    EXPECTED_LABELED_TEXTS,
    FILE_CONTENTS,
    THUCNEWS_CLASSES,
    write_news_file,
)
from tests.support.input_files import (
    NATIVE_SAMPLES,
    create_zip,
    read_labeled_texts,
    read_rows,
    read_texts,
    requires_native_samples,
    write_file,
)


@pytest.fixture(params=FILE_CONTENTS)
def format_name(request):
    return request.param


@pytest.mark.parametrize("is_format_explicit", [False, True])
@pytest.mark.parametrize("relative_path", ["news/a.txt", "news", "news/*.txt", "news/a*", ""])
def test_corpus_is_read_from_file_directory_or_glob(
    tmp_path, caplog, format_name, is_format_explicit, relative_path
):
    write_news_file(tmp_path / "news/a.txt", format_name)
    actual = read_rows(tmp_path / relative_path, format=format_name if is_format_explicit else None)
    assert actual == [(None, *row, None) for row in EXPECTED_LABELED_TEXTS[format_name]]
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", "\n \n"])
def test_detection_handles_other_encodings_and_newlines(tmp_path, format_name, encoding, newline):
    expected = EXPECTED_LABELED_TEXTS[format_name]
    contents = {"NEWS.TXT": FILE_CONTENTS[format_name], "Class.TXT": THUCNEWS_CLASSES}
    for name, text in contents.items():
        write_file(tmp_path / name, f"\n{text.rstrip()}".replace("\n", newline).encode(encoding))
    for path in (tmp_path, tmp_path / "NEWS.TXT"):
        assert read_labeled_texts(path, encoding=encoding.removesuffix("-sig")) == expected
        assert read_labeled_texts(path) == expected


@pytest.mark.parametrize("archive_name", ["a.txt.gz", "a.txt.zip", "a.zip"])
def test_archive_is_read_unless_extracted_file_exists(tmp_path, caplog, format_name, archive_name):
    expected = EXPECTED_LABELED_TEXTS[format_name]
    extracted_path = write_news_file(tmp_path / "a.txt", format_name)
    content = extracted_path.read_bytes()
    archive_path = write_file(
        tmp_path / archive_name,
        gzip.compress(content) if archive_name.endswith(".gz") else create_zip(content, ["a.txt"]),
    )
    write_file(tmp_path / "readme.md", "About")
    assert read_labeled_texts(tmp_path) == expected
    assert read_labeled_texts(tmp_path, format=format_name) == expected
    assert archive_name in caplog.text
    extracted_path.unlink()
    assert read_labeled_texts(tmp_path) == read_labeled_texts(archive_path) == expected


def test_files_beyond_probe_limit_are_detected(tmp_path, monkeypatch, format_name):
    monkeypatch.setattr(format_detection, "MAX_PROBED_FILES", 2)
    for name in "bcd":
        write_news_file(tmp_path / f"{name}.txt", format_name)
    write_file(tmp_path / "a.txt", "Notes")
    assert read_labeled_texts(tmp_path) == EXPECTED_LABELED_TEXTS[format_name] * 3


def test_plain_documents_are_not_detected_as_corpora(tmp_path):
    documents = {
        "a.txt": "Contents\t1\nIndex\t9\n",
        "b.txt": "<doc>\nAn essay\n</doc>",
        "c.txt": "Toutiao has\n_!_\nbetween fields",
        "test.txt": "On exams",
    }
    for name, text in documents.items():
        write_file(tmp_path / name, text)
    assert read_texts(tmp_path) == list(documents.values())
    write_file(tmp_path / "other/class.txt", "On school")
    write_file(tmp_path / "other/home.txt", "On home")
    assert read_texts(tmp_path / "other") == ["On school", "On home"]


@requires_native_samples
@pytest.mark.parametrize(
    ("name", "row_count", "class_count"),
    [("thucnews", 600, 10), ("toutiao", 200, 14), ("sogoucs", 200, 5)],
)
def test_published_samples_are_detected(name, row_count, class_count):
    texts, labels = zip(*read_labeled_texts(NATIVE_SAMPLES / name), strict=True)
    assert (len(texts), len(set(labels))) == (row_count, class_count)
    assert all(texts)
    assert all(labels)


def test_sentence_that_starts_with_a_column_name_is_not_a_header(tmp_path):
    lines = ["Text, call or email me", "good film, really", "bad film, no"]
    assert read_texts(write_file(tmp_path / "a.txt", "\n".join(lines))) == lines


@pytest.mark.parametrize("delimiter", ";,")
def test_text_file_may_be_a_headerless_table(tmp_path, delimiter):
    rows = [(f"feeling number {index}", ["joy", "fear"][index % 2]) for index in range(12)]
    path = write_file(tmp_path / "a.txt", "\n".join(map(delimiter.join, rows)))
    assert read_labeled_texts(path) == rows
    sentences = [f"{delimiter} ".join(row) for row in rows]
    assert read_texts(write_file(path, "\n".join(sentences))) == sentences
