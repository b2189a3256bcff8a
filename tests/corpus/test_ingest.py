import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import (
    TABLE_SUFFIXES,
    ingest_documents,
    ingest_places,
    read_corpus_column,
    write_file,
    write_table,
)


def write_places(path, ids):
    return write_table(
        path, [(place_id, "name", "text") for place_id in ids], ["id", "name", "text"]
    )


def test_rows_without_ids_are_numbered_across_files(tmp_path):
    for name in ("a.csv", "b.csv"):
        write_file(tmp_path / "data" / name, "name,text\nx,y\nx,y\n")
    assert ingest_places(tmp_path, path=tmp_path / "data")["id"] == ["0", "1", "2", "3"]


def test_duplicate_id_error_names_both_files(tmp_path):
    for name, ids in {"a.csv": "12", "b.csv": "34", "c.csv": "52"}.items():
        write_places(tmp_path / "data" / name, ids)
    with pytest.raises(InputError, match=r"a\.csv and \S+c\.csv: the id '2' is repeated"):
        ingest_places(tmp_path, path=tmp_path / "data")


def test_id_column_in_only_some_files_is_rejected(tmp_path):
    write_places(tmp_path / "data/a.csv", "12")
    write_file(tmp_path / "data/b.csv", "name,text\nx,y\n")
    with pytest.raises(InputError, match=r"b\.csv: it has no id column"):
        ingest_places(tmp_path, path=tmp_path / "data")


def test_several_paths_are_read_in_order_with_their_splits(tmp_path):
    paths = {
        name: str(write_table(tmp_path / f"{name}.csv", [(name, "x")], ["text", "label"]))
        for name in "bacd"
    }
    corpus = ingest_documents(
        tmp_path, path=[paths["b"], paths["a"]], val_path=paths["c"], test_path=[paths["d"]]
    )
    assert read_corpus_column(corpus, "text") == list("bacd")
    assert read_corpus_column(corpus, "split") == [None, None, "val", "test"]


def test_held_out_file_inside_data_directory_is_not_trained_on(tmp_path):
    for name in "ab":
        write_table(tmp_path / f"{name}.csv", [(name, "x", "train")], ["text", "label", "split"])
    corpus = ingest_documents(tmp_path, path=str(tmp_path), test_path=str(tmp_path / "a.csv"))
    assert read_corpus_column(corpus, "text") == ["b", "a"]
    assert read_corpus_column(corpus, "split") == ["train", "test"]


def test_repeated_path_is_rejected(tmp_path):
    with pytest.raises(InputError, match="given 2 times"):
        ingest_documents(tmp_path, path=[str(write_table(tmp_path / "a.csv"))] * 2)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_shard_with_renamed_label_column_is_rejected(tmp_path, suffix):
    write_table(tmp_path / f"0.{suffix}", [("a", "x", "web")], ["text", "label", "source"])
    write_table(tmp_path / f"1.{suffix}", [("b", "web")], ["text", "source"])
    corpus = ingest_documents(tmp_path, path=str(tmp_path))
    assert read_corpus_column(corpus, "label") == ["x", None]
    renamed_path = write_table(tmp_path / f"2.{suffix}", [("c", "y")], ["text", "category"])
    with pytest.raises(InputError, match=rf"2\.{suffix}: it lacks the column 'label'.*'category'"):
        ingest_documents(tmp_path, path=str(tmp_path))
    with pytest.raises(InputError, match=r"its columns are 'text', 'category'.*--label-column"):
        ingest_documents(tmp_path, path=str(renamed_path))


def test_small_files_share_a_shard(tmp_path):
    for index in range(20):
        write_table(tmp_path / f"{index}.csv", [(f"row {index}", "x")], ["text", "label"])
    corpus = ingest_documents(tmp_path, path=str(tmp_path))
    assert len(corpus.shards) == 1
    assert read_corpus_column(corpus, "text") == [f"row {index}" for index in range(20)]
    assert read_corpus_column(corpus, "id") == list(map(str, range(20)))
