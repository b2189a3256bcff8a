"""The interface to a graph that is held by graph servers. All ids are sampler ids."""

from typing import Protocol

from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.graph.sampler_layout import NodeIds

ALL_EDGES = -1
"""The fan-out that selects every edge."""


class DistributedTable(Protocol):
    """A row of floats for each node, sharded like the graph."""

    def write_rows(self, local_nodes: NodeIds, values: Tensor, /) -> None:
        """Write rows of this worker's nodes. Other workers see them after a barrier."""

    def read_rows(self, nodes: NodeIds) -> Tensor: ...


class NeighborSampler(Protocol):
    def sample_neighbors(self, nodes: NodeIds, fanout: int) -> csr_array:
        """Return at most `fanout` in-edges per node, weighted to estimate its row without bias."""

    def create_table(self, name: str, width: int) -> DistributedTable:
        """Create a table with `width` columns. A collective."""
