"""Count labels per shard, and derive a corpus's classes from the summed counts."""

from collections import Counter

import pyarrow as pa

from dist_textgraph.errors import InputError

MAX_CLASS_COUNT = 5_000

LabelCounts = Counter[tuple[str, str | None]]
"""The number of labelled rows for each (label, split)."""


def count_labels(rows: pa.RecordBatch) -> LabelCounts:
    """Count the labelled rows by (label, split)."""
    pairs = zip(rows["label"].to_pylist(), rows["split"].to_pylist(), strict=True)
    return Counter(pair for pair in pairs if pair[0] is not None)


def find_classes(label_counts: LabelCounts, corpus_name: str) -> list[str]:
    """Return the sorted classes that a model can predict: the labels outside the test split.

    Raise `InputError` if a classifier cannot be trained on these labels.
    """
    classes = sorted({label for label, split in label_counts if split != "test"})
    if not label_counts:
        raise InputError(
            f"{corpus_name}: there are no labelled rows. If the labels are in a column with "
            "another name, pass --label-column NAME (data.label_column)"
        )
    if all(split in ("val", "test") for _, split in label_counts):
        raise InputError(
            f"{corpus_name}: there are no labelled rows outside the val and test splits"
        )
    if len(classes) == 1:
        raise InputError(
            f"{corpus_name}: the training rows have only one class, {classes[0]!r}; "
            "at least 2 are required"
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise InputError(
            f"{corpus_name}: {len(classes):,} distinct labels is over the limit of "
            f"{MAX_CLASS_COUNT:,} classes. Check that data.label_column names the right column"
        )
    return classes
