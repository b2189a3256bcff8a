import pytest

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.formats import class_directories
from dist_textgraph.corpus.sources import find_sources
from dist_textgraph.errors import InputError
from tests.support.input_files import read_labeled_texts, read_rows, write_documents, write_file


def test_directory_name_is_label(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(class_directories, "MAX_FILES_PER_SOURCE", 2)
    names = ["sci.med/9", "sci.med/10"]
    write_documents(tmp_path, *names, "README")
    assert read_rows(tmp_path) == [(name, f"in {name}", "sci.med", None) for name in names]
    assert "README" in caplog.text

    # A class may be named like a split, unless its directory has subdirectories.
    write_documents(tmp_path, "training/a.txt", "prediction/a.txt")
    assert len(find_sources(str(tmp_path), DataSettings())) == 2
    labels = [label for _, label in read_labeled_texts(tmp_path)]
    assert labels == ["prediction", "sci.med", "sci.med", "training"]
    write_documents(tmp_path, "training/old/a.txt")
    with pytest.raises(InputError, match=r"'training' names a split but 'sci\.med' does not"):
        read_rows(tmp_path)


def test_nested_directory_names_are_split_and_label(tmp_path, caplog):
    write_documents(
        tmp_path, "train/pos/1.txt", "train/unsup/1.txt", "train/urls.txt", "test/neg/1.txt"
    )
    expected = [
        ("test/neg/1.txt", "in test/neg/1.txt", "neg", "test"),
        ("train/pos/1.txt", "in train/pos/1.txt", "pos", "train"),
        ("train/unsup/1.txt", "in train/unsup/1.txt", None, None),
    ]
    assert read_rows(tmp_path) == read_rows(tmp_path / "*/*/*.txt") == expected
    assert "train/urls.txt" in caplog.text


def test_text_files_without_class_directories_are_unlabeled(tmp_path):
    write_file(tmp_path / "a.txt", "é\r\n".encode("utf-8-sig"))
    write_file(tmp_path / "b.txt", "")
    assert read_rows(tmp_path) == [("a.txt", "é\r\n", None, None), ("b.txt", "", None, None)]
    write_file(tmp_path / "c.txt", b"\xe9 ")
    with pytest.raises(InputError, match=r"c\.txt: not utf-8"):
        read_rows(tmp_path)
