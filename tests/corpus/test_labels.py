from collections import Counter

import pyarrow as pa
import pytest

from dist_textgraph.corpus.labels import MAX_CLASS_COUNT, count_labels, find_classes
from dist_textgraph.errors import InputError


def test_classes_are_sorted_and_exclude_test_only_labels():
    rows = pa.record_batch(
        {"label": ["b", "b", "a", "c", None], "split": [None, None, "val", "test", "train"]}
    )
    label_counts = count_labels(rows)
    assert label_counts == {("b", None): 2, ("a", "val"): 1, ("c", "test"): 1}
    assert find_classes(label_counts, "data.csv") == ["a", "b"]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([], r"no labelled rows\. .*data\.label_column"),
        ([("a", "val"), ("b", "test")], "no labelled rows outside the val and test splits"),
        ([("a", "train"), ("b", "test")], "only one class, 'a'"),
        ([(str(i), None) for i in range(MAX_CLASS_COUNT + 1)], "5,001 distinct labels"),
    ],
)
def test_untrainable_labels_are_rejected(pairs, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        find_classes(Counter(pairs), "data.csv")
