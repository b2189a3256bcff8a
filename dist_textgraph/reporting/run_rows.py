"""`RunRows`: the per-row results of a run, as compact arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.evaluation.labels import encode_labels
from dist_textgraph.storage.path import StoragePath

SPLIT_NAMES = ["train", "val", "test"]


@dataclass(frozen=True)
class RunRows:
    """Each array has an element for each corpus row. Labels are indices into `label_names`."""

    label_names: list[str]
    split_indices: NDArray[np.int32]
    y_true: NDArray[np.int32]
    y_pred: NDArray[np.int32]
    """The final model's predictions."""

    held_out_y_pred: NDArray[np.int32]
    """For val and test rows, the predictions of a model that was not fitted to them."""

    held_out_confidence: NDArray[np.float32]

    @classmethod
    def read(cls, run: RunDirectory, label_names: list[str]) -> "RunRows":
        def read_indices(path: StoragePath, column: str, names: list[str]) -> NDArray[np.int32]:
            chunks = [encode_labels(chunk, names) for chunk in _stream_column(path, column)]
            return np.concatenate(chunks, dtype=np.int32)

        confidence = pa.chunked_array(_stream_column(run.splits, "confidence"))
        return cls(
            label_names,
            split_indices=read_indices(run.splits, "split", SPLIT_NAMES),
            y_true=read_indices(run.splits, "label", label_names),
            y_pred=read_indices(run.predictions, "predicted", label_names),
            held_out_y_pred=read_indices(run.splits, "predicted", label_names),
            held_out_confidence=confidence.to_numpy(),
        )

    def get_rows(self, *split_names: str) -> NDArray[np.int64]:
        """Return the ascending indices of the rows in any of the splits."""
        split_indices = [SPLIT_NAMES.index(name) for name in split_names]
        return np.flatnonzero(np.isin(self.split_indices, split_indices))


def _stream_column(path: StoragePath, column: str) -> Iterator[pa.Array]:
    with path.fs.open(path.path, "rb") as file:
        for batch in pq.ParquetFile(file).iter_batches(columns=[column]):
            yield batch[column]
