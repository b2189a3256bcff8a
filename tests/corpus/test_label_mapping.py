import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.corpus.label_mapping import (
    create_label_mapping,
    get_label_key,
    map_label_counts,
)
from tests.support.input_files import ingest_documents, read_corpus_column, write_table

LABELS = st.text("aAbBßİiéÉ1.0+ \u0301\u200b\uff21", min_size=1, max_size=4)
LABEL_COUNTS = st.dictionaries(
    st.tuples(LABELS, st.sampled_from(["train", "test", None])), st.integers(1, 3)
).map(Counter)


def ingest_labels(tmp_path, labels, splits=None, suffix="csv", **options):
    rows = [("text", *row) for row in zip(labels, splits or [None] * len(labels), strict=True)]
    path = write_table(tmp_path / f"a.{suffix}", rows, ["text", "label", "split"])
    return read_corpus_column(ingest_documents(tmp_path, path=str(path), **options), "label")


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("1", "1.0"),
        ("1.0", "+1"),
        ("-1", "\u22121.00"),
        ("True", "true"),
        ("Acq", "ACQ"),
        ("straße", "STRASSE"),
        ("izmir", "İZMİR"),
        ("abc", "\uff41\uff42\uff43"),
        ("a b", "a\u00a0 b\u200e"),
        ("\u2764", "\u2764\ufe0f"),
        ("joy", "['joy']"),
        ("1", "[1.0]"),
        ("true", "[True]"),
        ("pos", "__label__pos"),
    ],
)
def test_spellings_merge_into_most_frequent(tmp_path, caplog, common, rare):
    labels = [rare, common, common, "other"]
    assert ingest_labels(tmp_path, labels) == [common] * 3 + ["other"]
    assert [repr(rare) in message for message in caplog.messages] == [True]
    assert ingest_labels(tmp_path, labels, exact_labels=True) == labels


def test_list_of_missing_marker_is_unlabeled(tmp_path):
    assert ingest_labels(tmp_path, ["a", "['nan']", "[nan]"]) == ["a", None, None]


def test_distinct_labels_stay_apart(tmp_path):
    labels = "7 007 1.1 1.10 C C++ C# e é NA None N/A".split()
    assert ingest_labels(tmp_path, labels) == labels


def test_missing_value_markers_are_unlabeled(tmp_path):
    markers = ["NULL", "null", "\\N", "nan", "NaN", "#N/A", "<NA>", "#VALUE!"]
    assert ingest_labels(tmp_path, ["a", *markers]) == ["a"] + [None] * len(markers)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_list_of_one_label_is_that_label(tmp_path, suffix):
    assert ingest_labels(tmp_path, [["a"], ["b"], None], suffix=suffix) == ["a", "b", None]


@pytest.mark.parametrize(
    ("test_labels", "known_classes", "expected"),
    [
        (["-1", "-1.0"], [], [None, None]),
        (["?", ""], [], [None, None]),
        (["?", "a"], [], ["?", "a"]),
        (["a", "A"], [], ["a", "a"]),
        (["C", "C"], ["c"], ["c", "c"]),
    ],
)
def test_label_of_all_and_only_test_rows_is_hidden(tmp_path, test_labels, known_classes, expected):
    splits = ["train", "train", "test", "test"]
    actual = ingest_labels(tmp_path, ["a", "b", *test_labels], splits, known_classes=known_classes)
    assert actual == ["a", "b", *expected]


@given(
    LABELS, st.sampled_from(["NFC", "NFD", "NFKC"]), st.sampled_from([str, str.upper, str.lower])
)
def test_key_ignores_case_and_normalization_form(label, form, change_case):
    assert get_label_key(unicodedata.normalize(form, change_case(label))) == get_label_key(label)


@given(LABEL_COUNTS)
def test_mapping_leaves_one_label_per_key_and_ignores_test_rows(label_counts):
    def get_classes(counts):
        mapped_counts = map_label_counts(counts, create_label_mapping(counts))
        assert create_label_mapping(mapped_counts) == {}
        return {label for label, split in mapped_counts if split != "test"}

    fitted_counts = Counter({key: count for key, count in label_counts.items() if key[1] != "test"})
    classes = get_classes(label_counts)
    assert classes == get_classes(fitted_counts)
    expected_keys = {get_label_key(label) for label, _ in fitted_counts}
    assert sorted(map(get_label_key, classes)) == sorted(expected_keys)
