"""One host's graph partition, written in DistDGL's format directly from CSR rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.cluster.dgl.shim import import_dgl

PARTITION_FILES = {"part_graph": "graph.dgl", "node_feats": "nodes.dgl", "edge_feats": "edges.dgl"}


@dataclass(frozen=True)
class PartitionBook:
    """Partition p has the node ids node_offsets[p]:node_offsets[p + 1], and likewise for edges."""

    graph_name: str
    node_offsets: Sequence[int]
    edge_offsets: Sequence[int]

    @classmethod
    def from_sizes(cls, graph_name: str, sizes: Sequence[tuple[int, int]]) -> "PartitionBook":
        """Create a book from the (node count, edge count) of each partition."""
        return cls(graph_name, *([0, *accumulate(counts)] for counts in zip(*sizes, strict=True)))

    # DGL names a shared memory segment after its tensor only, so these names include the graph's.
    @property
    def weight_key(self) -> str:
        return f"{self.graph_name}-weight"

    @property
    def degree_key(self) -> str:
        return f"{self.graph_name}-degree"


@dataclass(frozen=True)
class InEdgeBlock:
    """The in-edges of consecutive nodes.

    DGL cannot put an empty array in shared memory. So a block with no nodes gets a placeholder
    node, and a block with no edges a placeholder edge, which ends outside it and is never sampled.
    """

    degrees: NDArray[np.int32]
    sources: NDArray[np.int32]
    weights: NDArray[np.float32]

    @classmethod
    def from_csr_blocks(cls, blocks: Sequence[csr_array]) -> "InEdgeBlock":
        return cls(
            _concatenate_nonempty([np.diff(block.indptr) for block in blocks], np.int32),
            _concatenate_nonempty([block.indices for block in blocks], np.int32),
            _concatenate_nonempty([block.data for block in blocks], np.float32),
        )

    @property
    def size(self) -> tuple[int, int]:
        """The node count and the edge count."""
        return len(self.degrees), len(self.sources)


def write_partition(
    directory: Path, book: PartitionBook, partition_index: int, in_edges: InEdgeBlock
) -> Path:
    """Write one partition as DGL's `partition_graph` would, and return its config file's path."""
    import torch

    dgl = import_dgl()
    first_node_id, inner_node_count, edge_count = book.node_offsets[partition_index], *in_edges.size
    node_ids, sources = _assign_local_ids(
        in_edges.sources, first_node_id, inner_node_count, book.node_offsets[-1]
    )
    index_dtype = np.int32 if edge_count < 2**31 else np.int64
    # One extra node is the destination of the placeholder edge.
    indptr = np.empty(len(node_ids) + 2, index_dtype)
    indptr[0], indptr[-1] = 0, edge_count
    np.cumsum(in_edges.degrees, out=indptr[1 : inner_node_count + 1])
    indptr[inner_node_count + 1 : -1] = indptr[inner_node_count]
    # An empty array of edge ids means that each id is the edge's position.
    csc = indptr, sources.astype(index_dtype, copy=False), np.empty(0, index_dtype)
    graph = dgl.graph(("csc", tuple(map(torch.from_numpy, csc))), num_nodes=len(indptr) - 1)
    graph.ndata[dgl.NID] = torch.from_numpy(np.append(node_ids, -1))
    graph.ndata["inner_node"] = (torch.arange(graph.num_nodes()) < inner_node_count).to(torch.uint8)
    graph.edata[dgl.EID] = torch.arange(
        book.edge_offsets[partition_index], book.edge_offsets[partition_index + 1]
    )
    graph.edata["inner_edge"] = torch.ones(edge_count, dtype=torch.uint8)

    dgl.save_graphs(str(directory / PARTITION_FILES["part_graph"]), [graph], formats=["csc"])
    save_tensors = dgl.data.utils.save_tensors
    save_tensors(
        str(directory / PARTITION_FILES["node_feats"]),
        {book.degree_key: torch.from_numpy(in_edges.degrees)},
    )
    save_tensors(
        str(directory / PARTITION_FILES["edge_feats"]),
        {book.weight_key: torch.from_numpy(in_edges.weights)},
    )
    config_path = directory / "graph.json"
    config_path.write_text(json.dumps(_create_config(book)))
    return config_path


def _concatenate_nonempty(arrays: list[NDArray[Any]], dtype: type[np.generic]) -> NDArray[Any]:
    values = np.concatenate(arrays, dtype=dtype)
    return values if values.size else np.zeros(1, dtype)


def _assign_local_ids(
    sources: NDArray[np.int32], first_node_id: int, inner_node_count: int, global_node_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the global id of each local node, and `sources` as local ids.

    DGL numbers a partition's inner nodes first, then its halo: the remote sources of its edges.
    """
    is_halo = np.zeros(global_node_count, bool)
    is_halo[sources] = True
    is_halo[first_node_id : first_node_id + inner_node_count] = False
    node_ids = np.concatenate(
        [np.arange(first_node_id, first_node_id + inner_node_count), np.flatnonzero(is_halo)]
    )
    local_ids = np.empty(global_node_count, np.int32)
    local_ids[node_ids] = np.arange(len(node_ids))
    return node_ids, local_ids[sources]


def _create_config(book: PartitionBook) -> dict[str, object]:
    partition_count = len(book.node_offsets) - 1
    return {
        "graph_name": book.graph_name,
        "num_nodes": book.node_offsets[-1],
        "num_edges": book.edge_offsets[-1],
        "part_method": "custom",
        "num_parts": partition_count,
        "halo_hops": 1,
        "node_map": {"_N": list(pairwise(book.node_offsets))},
        "edge_map": {"_N:_E:_N": list(pairwise(book.edge_offsets))},
        "ntypes": {"_N": 0},
        "etypes": {"_N:_E:_N": 0},
    } | {f"part-{partition_index}": PARTITION_FILES for partition_index in range(partition_count)}
