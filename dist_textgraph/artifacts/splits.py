"""`splits.parquet`: each row's label and split, and the predictions that the scores are from."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.evaluation.predictions import ClassPredictions


def create_split_rows(
    documents: pa.Table,
    rows_by_split: Mapping[str, NDArray[np.int64]],
    held_out_predictions: Mapping[str, ClassPredictions],
    classes: list[str],
) -> pa.RecordBatch:
    """Add `split`, `predicted` and `confidence` to the `id` and `label` of `documents`.

    Both mappings are keyed by split name. An unlabeled row has a null `split`, and only held-out
    rows have a prediction.
    """
    split_indices, class_indices = np.full((2, len(documents)), -1)
    confidence = np.zeros(len(documents), np.float32)
    for split_index, (split_name, rows) in enumerate(rows_by_split.items()):
        split_indices[rows] = split_index
        if predictions := held_out_predictions.get(split_name):
            class_indices[rows], confidence[rows] = (
                predictions.class_indices,
                predictions.confidence,
            )
    columns = {name: documents[name].combine_chunks() for name in ("id", "label")}
    columns["split"] = _decode_indices(split_indices, list(rows_by_split))
    columns["predicted"] = _decode_indices(class_indices, classes)
    columns["confidence"] = pa.array(confidence, mask=class_indices < 0)
    return pa.record_batch(columns)


def _decode_indices(indices: NDArray[np.int64], names: list[str]) -> pa.StringArray:
    return pa.array(names).take(pa.array(indices, mask=indices < 0))
