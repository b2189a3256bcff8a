"""`GraphServer`: the Ray actor that builds and serves one host's partition."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from scipy.sparse import csr_array

from dist_textgraph.cluster import machine
from dist_textgraph.cluster.dgl.partition import InEdgeBlock, PartitionBook, write_partition
from dist_textgraph.cluster.dgl.shim import import_dgl
from dist_textgraph.cluster.environment import apply_environment

Address = tuple[str, int]

SHARED_BYTES_PER_EDGE = 17  # source 4, id 8, inner flag 1, weight 4
SHARED_BYTES_PER_NODE = 17  # offset 4, id 8, inner flag 1, degree 4


def write_ip_config(server_addresses: Sequence[Address]) -> str:
    """Write DGL's list of servers to an in-memory file of this process, and return its path."""
    descriptor = os.memfd_create("ip_config")
    os.write(descriptor, "".join(f"{host} {port}\n" for host, port in server_addresses).encode())
    return f"/proc/self/fd/{descriptor}"


class GraphServer:
    """Call `load_edges`, `open_partition` and `serve_clients`, in that order."""

    def __init__(self, address: str, environment: Mapping[str, str]) -> None:
        apply_environment(environment)
        self.reserved_socket = socket.socket()  # reserves a free port until DGL listens on it
        self.reserved_socket.bind((address, 0))

    def load_edges(
        self, load_in_edges: Callable[[int], csr_array], ranks: Sequence[int]
    ) -> tuple[Address, tuple[int, int]]:
        """Load the in-edges of `ranks`. Return the server's address and `InEdgeBlock.size`."""
        import_dgl()  # now, concurrently with the workers' import
        self.in_edges = InEdgeBlock.from_csr_blocks([load_in_edges(rank) for rank in ranks])
        return self.reserved_socket.getsockname(), self.in_edges.size

    def open_partition(
        self,
        book: PartitionBook,
        partition_index: int,
        server_addresses: Sequence[Address],
        client_count: int,
    ) -> None:
        """Convert the loaded edges to DGL's format, and copy them to shared memory."""
        inner_node_count, edge_count = self.in_edges.size
        max_node_count = min(book.node_offsets[-1], inner_node_count + edge_count)  # with the halo
        required_bytes = SHARED_BYTES_PER_EDGE * edge_count + SHARED_BYTES_PER_NODE * max_node_count
        machine.require_shared_memory(required_bytes, server_addresses[partition_index][0])
        with machine.create_scratch_directory(book.graph_name) as directory:
            config_path = write_partition(Path(directory), book, partition_index, self.in_edges)
            del self.in_edges
            self.server = import_dgl().distributed.DistGraphServer(
                server_id=partition_index,
                ip_config=write_ip_config(server_addresses),
                num_servers=1,
                num_clients=client_count,
                part_config=str(config_path),
                graph_format=["csc"],
            )

    def serve_clients(self) -> None:
        """Serve requests until the clients disconnect."""
        self.reserved_socket.close()
        self.server.start()
