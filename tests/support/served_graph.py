"""A small seeded graph with hubs and empty rows, for the tests of the graph service."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

NODE_COUNT = 90


def build_test_adjacency():
    rng = np.random.default_rng(0)
    density = rng.choice([0, 0.03, 0.2, 0.9], size=(NODE_COUNT, 1))
    dense = rng.uniform(0.5, 1, (NODE_COUNT, NODE_COUNT)) * (
        rng.random((NODE_COUNT, NODE_COUNT)) < density
    )
    np.fill_diagonal(dense, 0)
    return csr_array(dense.astype(np.float32))


def load_partition_rows(offsets, rank):
    return build_test_adjacency()[offsets[rank] : offsets[rank + 1]]


def create_row_loader(offsets):
    return partial(load_partition_rows, offsets)
