"""Group documents of similar length, for inference with little padding."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dist_textgraph.runtime.cancellation import raise_if_cancelled


def bucket_by_length(lengths: NDArray[np.int64], padded_size: int) -> Iterator[NDArray[np.int64]]:
    """Yield row indices, longest first, in buckets of about `padded_size` tokens after padding."""
    remaining_indices = np.argsort(-lengths, kind="stable")
    while len(remaining_indices):
        raise_if_cancelled()
        row_count = max(padded_size // max(lengths[remaining_indices[0]], 1), 1)
        yield remaining_indices[:row_count]
        remaining_indices = remaining_indices[row_count:]
