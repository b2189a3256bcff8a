"""An in-memory `NeighborSampler`, for testing the sampled engine without graph servers."""

import numpy as np
import torch
from scipy.sparse import csr_array, vstack


class ArrayTable:
    def __init__(self, *shape):
        self.values = torch.full(shape, torch.nan)

    def write_rows(self, local_nodes, values):
        self.values[local_nodes] = values

    def read_rows(self, nodes):
        return self.values[nodes]


class ArraySampler:
    def __init__(self, layout, seed=0):
        self.in_edges = vstack(list(map(layout.build_in_edges, range(layout.world_size))), "csr")
        self.generator = np.random.default_rng(seed)

    def sample_neighbors(self, nodes, fanout):
        rows = self.in_edges[nodes]
        if fanout < 0:
            return rows
        degrees = np.diff(rows.indptr)
        counts, edge_rows = np.minimum(degrees, fanout), np.repeat(np.arange(len(nodes)), degrees)
        order = np.argsort(edge_rows + self.generator.random(rows.nnz))
        edges = order[np.arange(rows.nnz) - rows.indptr[edge_rows] < fanout]
        scales = (degrees[edge_rows[edges]] / counts[edge_rows[edges]]).astype(np.float32)
        offsets = np.r_[0, counts.cumsum()]
        return csr_array((rows.data[edges] * scales, rows.indices[edges], offsets), rows.shape)

    def create_table(self, name, width):
        return ArrayTable(self.in_edges.shape[0], width)
