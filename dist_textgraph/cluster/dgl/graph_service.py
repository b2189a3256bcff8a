"""DistDGL for one job: a graph server on each host, and a sampler in each worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
import torch.distributed as dist
from scipy.sparse import csr_array

from dist_textgraph.cluster import machine
from dist_textgraph.cluster.dgl.graph_server import GraphServer
from dist_textgraph.cluster.dgl.partition import PartitionBook
from dist_textgraph.cluster.dgl.sampler import DglSampler
from dist_textgraph.cluster.dgl.shim import import_dgl
from dist_textgraph.cluster.environment import get_worker_environment
from dist_textgraph.cluster.failures import get_remote_result
from dist_textgraph.cluster.placement import Host
from dist_textgraph.cluster.worker_entrypoint import RayWorkerContext
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.distributed.worker_context import WorkerContext

LISTEN_DELAY_SECONDS = 0.2  # a client whose server is not yet listening retries only after 3 s


@contextmanager
def start_graph_service(
    context: WorkerContext,
    offsets: Sequence[int],
    load_in_edges: Callable[[int], csr_array],
    seed: int = 0,
) -> Iterator[DglSampler]:
    """Serve the graph in which rank r owns the nodes offsets[r]:offsets[r + 1]. A collective.

    `load_in_edges(r)` returns the in-edges of rank r's nodes, and is called in the graph server of
    its host. `seed` makes the samples of a host's local nodes reproducible; samples of remote nodes
    depend on the order of the requests.
    """
    if not isinstance(context, RayWorkerContext):
        raise TypeError(f"context must be a RayWorkerContext, got {type(context).__name__}")
    sampler = _start_servers_and_connect(context, offsets, load_in_edges, seed)
    # All processes have mapped the partition. Once it is unlinked, even SIGKILL cannot leak it.
    machine.unlink_shared_memory(context.job_name)
    yield sampler
    # Not after an error: closing waits for the other workers, which the driver is about to kill.
    sampler.close()


def _start_servers_and_connect(
    context: RayWorkerContext,
    offsets: Sequence[int],
    load_in_edges: Callable[[int], csr_array],
    seed: int,
) -> DglSampler:
    host, coordinator = context.hosts[context.rank], context.coordinator
    ranks_by_host = _group_ranks_by_host(context.hosts, offsets)
    partition_index, local_ranks = list(ranks_by_host).index(host), ranks_by_host[host]
    server_name = f"the graph server on {host.address}"
    manages_server = context.rank == local_ranks[0]

    if manages_server:
        # DGL's RPC unpickles unauthenticated input, so on a single host it listens on loopback.
        address = host.address if len(ranks_by_host) > 1 else machine.LOOPBACK
        environment = get_worker_environment(has_gpu=False)
        server = ray.get(coordinator.create_server.remote(GraphServer, host, address, environment))
        load_call = server.load_edges.remote(load_in_edges, local_ranks)
    import_dgl()
    load_results: list[Any] = [None] * context.world_size
    dist.all_gather_object(
        load_results, get_remote_result(load_call, server_name) if manages_server else None
    )
    server_addresses, sizes = zip(
        *(load_results[ranks[0]] for ranks in ranks_by_host.values()), strict=True
    )
    book = PartitionBook.from_sizes(context.job_name, sizes)

    if manages_server:
        open_call = server.open_partition.remote(
            book, partition_index, server_addresses, context.world_size
        )
        get_remote_result(open_call, server_name)
        coordinator.run_server.remote(server, server_name)
        time.sleep(LISTEN_DELAY_SECONDS)
    communicator = Communicator(context.rank, context.world_size)
    communicator.barrier()
    rank_seed = (seed * context.world_size + context.rank) % 2**31
    return DglSampler(
        communicator, book, partition_index, server_addresses, int(offsets[-1]), rank_seed
    )


def _group_ranks_by_host(hosts: Sequence[Host], offsets: Sequence[int]) -> dict[Host, list[int]]:
    """Return the ranks of each host, in partition order.

    Hosts with no nodes come last, so that their placeholder nodes shift no node id.
    """
    ranks = {host: [rank for rank, other in enumerate(hosts) if other == host] for host in hosts}

    def has_no_nodes(host: Host) -> bool:
        return offsets[ranks[host][0]] == offsets[ranks[host][-1] + 1]

    return {host: ranks[host] for host in sorted(ranks, key=has_no_nodes)}
