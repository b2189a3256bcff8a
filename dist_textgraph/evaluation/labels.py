"""Labels as indices, for scoring."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def list_label_names(classes: list[str], label_splits: Iterable[tuple[str, object]]) -> list[str]:
    """Return `classes`, followed by the other labels among the (label, split) pairs, sorted."""
    return classes + sorted({label for label, _ in label_splits} - set(classes))


def encode_labels(labels: pa.Array | pa.ChunkedArray, label_names: list[str]) -> NDArray[np.int64]:
    """Return each label's index in `label_names`, or -1 for a null."""
    indices = pc.index_in(labels, pa.array(label_names, pa.string())).fill_null(-1)
    return indices.to_numpy().astype(np.int64)
