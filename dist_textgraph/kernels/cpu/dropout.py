"""Keyed dropout masks."""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from dist_textgraph.kernels.cpu.jit import jit_parallel
from dist_textgraph.kernels.random import generate_random_int

DropoutArguments = tuple[NDArray[np.int64], int, int]
"""The `nodes`, `key` and `threshold` of a `KeyedDropout`."""


@jit_parallel
def fill_dropout_mask(
    dropout: DropoutArguments, scale: np.float32, mask: NDArray[np.float32]
) -> None:
    """Set `mask`, (nodes, width), to 0 for dropped elements and to `scale` elsewhere."""
    nodes, key, threshold = dropout
    for row in prange(len(nodes)):
        node, values = nodes[row], mask[row]
        for column in range(len(values)):
            is_kept = generate_random_int(key, node, column) >= threshold
            values[column] = scale if is_kept else np.float32(0)
