"""Each test runs a driver on the first of two hosts. The assertions run in it and its workers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist

from dist_textgraph.cluster.dgl.graph_service import start_graph_service
from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.errors import InputError
from tests.support.served_graph import NODE_COUNT, build_test_adjacency, create_row_loader

pytestmark = pytest.mark.cluster


def assert_full_fanout_returns_all_edges(sampler, adjacency):
    shuffled = np.random.default_rng(dist.get_rank()).permutation(NODE_COUNT)
    isolated = np.flatnonzero(np.diff(adjacency.indptr) == 0)
    for nodes in (shuffled, np.arange(NODE_COUNT), shuffled[:1], shuffled[:0], isolated):
        for fanout in (-1, NODE_COUNT):
            rows = sampler.sample_neighbors(nodes, fanout)
            assert rows.dtype == np.float32
            np.testing.assert_array_equal(rows.toarray(), adjacency[nodes].toarray())


def assert_samples_are_unbiased(sampler, adjacency, fanout=8, sample_count=400):
    nodes = np.random.default_rng(0).permutation(NODE_COUNT)
    rows = adjacency[nodes]
    degrees = np.diff(rows.indptr)
    samples = np.array(
        [sampler.sample_neighbors(nodes, fanout).toarray() for _ in range(sample_count)]
    )
    assert ((samples != 0).sum(axis=2) == np.minimum(degrees, fanout)).all()
    # An edge is sampled with probability p, and its weight is then divided by p.
    p = np.minimum(1, fanout / np.maximum(degrees, 1))[:, None]
    deviation = rows.toarray() * np.sqrt((1 - p) / p / sample_count)
    assert (abs(samples.mean(axis=0, dtype=float) - rows.toarray()) <= 6 * deviation + 1e-6).all()


def sample_during_collectives(worker):
    offsets = [0, 20, 55, NODE_COUNT]
    with (
        start_graph_service(worker, offsets, create_row_loader(offsets)) as sampler,
        ThreadPoolExecutor(1) as thread,
    ):
        assert_full_fanout_returns_all_edges(sampler, build_test_adjacency())
        prefetch = thread.submit(assert_samples_are_unbiased, sampler, build_test_adjacency())
        for _ in range(50):
            dist.all_reduce(torch.ones(1000))
        prefetch.result()
        with pytest.raises(IndexError):
            sampler.sample_neighbors(np.array([NODE_COUNT]), 4)
    return len(set(worker.hosts))


def check_three_workers():
    with open_ray_executor(3, "cpu", None) as executor:
        assert executor.run_on_all_workers(sample_during_collectives, print) == 2


def test_three_workers_on_two_hosts_sample_the_graph(hosts):
    hosts.assert_runs_cleanly(check_three_workers)


def sample_local_nodes(offsets, seed, worker):
    with start_graph_service(worker, offsets, create_row_loader(offsets), seed) as sampler:
        assert_full_fanout_returns_all_edges(sampler, build_test_adjacency())
        local_nodes = np.arange(*offsets[worker.rank : worker.rank + 2])
        worker.emit((worker.rank, sampler.sample_neighbors(local_nodes, 3).toarray()))


def save_samples_with_empty_first_host(seed, path):
    samples = {}
    with open_ray_executor(2, "cpu", thread_count=2) as executor:
        job = partial(sample_local_nodes, [0, 0, NODE_COUNT], seed)
        executor.run_on_all_workers(job, lambda event: samples.update([event]))
    np.save(path, samples[1])


def test_concurrent_jobs_with_an_empty_host_give_equal_samples_for_one_seed(hosts, tmp_path):
    paths = [str(tmp_path / f"{job}.npy") for job in range(2)]
    with hosts.assert_no_leaks():
        jobs = [hosts.start_function(save_samples_with_empty_first_host, 7, path) for path in paths]
        assert [job.communicate(timeout=180) for job in jobs] == [("", "")] * 2
    np.testing.assert_array_equal(*map(np.load, paths))


def serve_with_little_shared_memory(worker):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", "/dev/shm"], check=True)
    try:
        with start_graph_service(worker, [0, NODE_COUNT], create_row_loader([0, NODE_COUNT])):
            pass
    finally:
        subprocess.run(["umount", "--lazy", "/dev/shm"], check=True)


def check_oversized_partition():
    with (
        open_ray_executor(1, "cpu", None) as executor,
        pytest.raises(InputError, match="--shm-size"),
    ):
        executor.run_on_all_workers(serve_with_little_shared_memory, print)


def test_partition_larger_than_shared_memory_is_rejected(hosts):
    hosts.assert_runs_cleanly(check_oversized_partition)
