"""A worker's labels, and the assignment of its rows to the train, val and test splits."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.splits import compute_holdout_mask
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.evaluation.labels import encode_labels, list_label_names
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.kernels.random import make_key


@dataclass(frozen=True)
class Split:
    rows: Tensor
    """Ascending indices into this worker's documents."""

    targets: Tensor
    """The target of each of `rows`: an index into `Labels.label_names`."""

    global_row_count: int


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    label_names: list[str]
    """`classes`, followed by the labels that only test rows have."""

    train: Split
    val: Split
    test: Split


def load_labels(
    partition: GraphPartition, communicator: Communicator, settings: DataSettings, seed: int
) -> Labels:
    """Use the corpus's splits, and draw those that it does not mark. A collective.

    A labeled row that is in neither the val nor the test split is a training row.
    """
    graph = partition.graph
    classes = graph.classes
    label_names = list_label_names(classes, graph.label_counts)
    columns = partition.documents.read_columns("label", "split")
    targets = encode_labels(columns["label"], label_names)
    is_labeled, text_hashes = targets >= 0, partition.documents.read_text_hashes()

    def select_marked_rows(split_name: str) -> NDArray[np.bool_]:
        return is_labeled & pc.equal(columns["split"], split_name).fill_null(False).to_numpy()

    def draw_rows(
        candidate_mask: NDArray[np.bool_], fraction: float, split_name: str
    ) -> NDArray[np.bool_]:
        # Duplicates may be on different workers, so each worker draws the whole split from the
        # class and text hash of every candidate row: 16 bytes a row.
        local_rows = {"target": targets[candidate_mask], "hash": text_hashes[candidate_mask]}
        rows = communicator.all_gather_rows(pa.record_batch(local_rows))
        global_mask = compute_holdout_mask(
            rows["target"].to_numpy(), rows["hash"].to_numpy(), fraction, make_key(seed, split_name)
        )
        row_counts = communicator.all_gather_counts(int(candidate_mask.sum()))
        holdout_mask = np.zeros_like(candidate_mask)
        holdout_mask[candidate_mask] = np.split(global_mask, row_counts.cumsum())[communicator.rank]
        return holdout_mask

    def create_split(mask: NDArray[np.bool_]) -> Split:
        rows = np.flatnonzero(mask)
        global_row_count = int(communicator.all_reduce_counts(len(rows)))
        return Split(
            communicator.to_tensor(rows), communicator.to_tensor(targets[rows]), global_row_count
        )

    if graph.manifest.has_splits:
        is_test = select_marked_rows("test")
    else:
        is_test = draw_rows(is_labeled, settings.test_share, "test")
    if any(split_name == "val" for _, split_name in graph.label_counts):
        is_val = select_marked_rows("val")
    else:
        is_val = draw_rows(is_labeled & ~is_test, settings.val_share, "val")
    is_train = is_labeled & ~is_test & ~is_val
    return Labels(classes, label_names, *map(create_split, (is_train, is_val, is_test)))
