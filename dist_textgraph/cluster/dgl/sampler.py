"""`DglSampler`: a worker's DistDGL client."""

import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.cluster import machine
from dist_textgraph.cluster.dgl.graph_server import Address, write_ip_config
from dist_textgraph.cluster.dgl.partition import PartitionBook
from dist_textgraph.cluster.dgl.shim import import_dgl
from dist_textgraph.distributed.communicator import Communicator


@dataclass(frozen=True)
class DglTable:
    """A `DistributedTable` stored in a `DistTensor`."""

    tensor: Any
    first_local_node_id: int
    thread: ThreadPoolExecutor

    def write_rows(self, local_nodes: NDArray[np.int64], values: torch.Tensor) -> None:
        """Write directly to this host's shared memory, as DGL does not acknowledge a push."""
        self.tensor.local_partition[local_nodes - self.first_local_node_id] = values

    def read_rows(self, nodes: NDArray[np.int64]) -> torch.Tensor:
        return self.thread.submit(self.tensor.__getitem__, torch.from_numpy(nodes)).result()


class DglSampler:
    """A thread-safe `NeighborSampler`.

    DGL has one reply queue and no lock, so all its calls run on one dedicated thread.
    """

    def __init__(
        self,
        communicator: Communicator,
        book: PartitionBook,
        partition_index: int,
        server_addresses: Sequence[Address],
        node_count: int,
        seed: int,
    ) -> None:
        self._dgl, self._communicator = import_dgl(), communicator
        self._book, self._partition_index, self._node_count = book, partition_index, node_count
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="dgl")
        self._thread.submit(self._connect_to_servers, server_addresses, seed).result()

    def sample_neighbors(self, nodes: NDArray[np.int64], fanout: int) -> csr_array:
        """Return a row of at most `fanout` in-edges (-1: all) for each of the distinct `nodes`.

        Edges are sampled uniformly without replacement and scaled by degree / sample size, so the
        expected value is the full row. The column indices of a row are not sorted.
        """
        if len(nodes) == 0:
            return csr_array(np.empty((0, self._node_count), np.float32))
        if nodes.min() < 0 or nodes.max() >= self._node_count:  # DGL would read out of bounds
            raise IndexError(
                f"nodes must be in 0..{self._node_count - 1}, got {nodes.min()}..{nodes.max()}"
            )
        return self._thread.submit(self._sample_rows, nodes, fanout).result()

    def create_table(self, name: str, width: int) -> DglTable:
        """Create a table with one row of `width` floats for each node. A collective."""
        local_row_count = (
            self._book.node_offsets[self._partition_index + 1]
            - self._book.node_offsets[self._partition_index]
        )
        machine.require_shared_memory(4 * width * local_row_count, socket.gethostname())
        tensor = self._thread.submit(
            self._dgl.distributed.DistTensor,
            (self._graph.num_nodes(), width),
            torch.float32,
            f"{self._book.graph_name}-{name}",
            part_policy=self._degrees.part_policy,
            persistent=True,  # otherwise its finalizer would call DGL from any thread
        ).result()
        self._communicator.barrier()
        machine.unlink_shared_memory(self._book.graph_name)
        return DglTable(tensor, self._book.node_offsets[self._partition_index], self._thread)

    def close(self) -> None:
        """Wait until all workers have called this, then stop the servers."""
        self._thread.submit(self._dgl.distributed.exit_client).result()
        self._thread.shutdown()

    def _connect_to_servers(self, server_addresses: Sequence[Address], seed: int) -> None:
        distributed = self._dgl.distributed
        # DGL would infer the partition from the interface addresses, and use 0 if none matches.
        distributed.rpc_client.get_local_machine_id = lambda _: self._partition_index
        os.environ["DGL_DIST_MODE"] = "distributed"
        distributed.initialize(write_ip_config(server_addresses))
        self._graph = distributed.DistGraph(self._book.graph_name)
        self._weights = self._graph.edata[self._book.weight_key]
        self._degrees = self._graph.ndata[self._book.degree_key]
        # DGL's seed applies only to this thread, so DGL must use no other. torch resets a thread's
        # OpenMP thread count on its first call there, so that call comes first.
        torch.get_num_threads()
        self._dgl.utils.set_num_threads(1)
        self._dgl.seed(seed)

    def _sample_rows(self, nodes: NDArray[np.int64], fanout: int) -> csr_array:
        # DGL returns edges grouped by node: the local partition first, then the others in order.
        # With the seeds in that order, the edge list is already in CSR order.
        partition_indices = np.searchsorted(self._book.node_offsets, nodes, side="right") - 1
        is_local = partition_indices == self._partition_index
        order = np.argsort(np.where(is_local, -1, partition_indices), kind="stable")
        seeds = torch.from_numpy(nodes[order].astype(np.int64, copy=False))
        subgraph = self._dgl.distributed.sample_neighbors(self._graph, seeds, fanout)

        degrees = self._degrees[seeds].numpy()
        sample_sizes = degrees if fanout < 0 else np.minimum(degrees, fanout)
        indptr = np.concatenate([[0], sample_sizes.cumsum()])
        weights = self._fetch_weights(subgraph.edata[self._dgl.EID], indptr[is_local.sum()])
        weights *= np.repeat(
            (degrees / np.maximum(sample_sizes, 1)).astype(np.float32), sample_sizes
        )
        index_dtype = np.int32 if len(weights) < 2**31 else np.int64
        rows = csr_array(
            (weights, subgraph.edges()[0].numpy().astype(index_dtype), indptr.astype(index_dtype)),
            shape=(len(nodes), self._node_count),
        )
        return rows if (order[1:] > order[:-1]).all() else rows[np.argsort(order)]

    def _fetch_weights(self, edge_ids: torch.Tensor, local_edge_count: int) -> NDArray[np.float32]:
        """The first `local_edge_count` edges are local, and are read without DGL's slower pull."""
        weights = np.empty(len(edge_ids), np.float32)
        positions = (
            edge_ids[:local_edge_count].numpy() - self._book.edge_offsets[self._partition_index]
        )
        self._weights.local_partition.numpy().take(
            positions, out=weights[:local_edge_count], mode="clip"
        )
        if local_edge_count < len(edge_ids):
            weights[local_edge_count:] = self._weights[edge_ids[local_edge_count:]].numpy()
        return weights
