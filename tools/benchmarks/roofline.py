"""The sparse product's throughput against this machine's arithmetic and memory bandwidth."""

from collections.abc import Callable

import numba
import numpy as np
import torch

from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.pipeline.build import build_graph
from dist_textgraph.runtime.allocation import allocate_aligned
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.tables import print_header, print_row
from tools.benchmarks.timing import time_call
from tools.benchmarks.untuned_corpora import write_untuned_corpus

STATE_WIDTH, DENSE_MATRIX_SIZE, READ_BYTES_PER_THREAD = 200, 2048, 2**31
BUFFER_BYTES_PER_THREAD = {"256 KB": 2**18, "4 MB": 2**22, "512 MB": 2**29}


def measure_sparse_product(benchmark: BenchmarkContext) -> None:
    """Each edge reads one 800-byte row at an arbitrary address, and costs 400 FLOP."""
    print_header("Work", "GFLOP/s", "GB/s read")
    _measure_hardware_limits()
    directory = benchmark.work_directory
    paths = {name: write_untuned_corpus(name, directory) for name in ("real", "tenfold", "long")}
    for name, data_path in (paths | {"large": benchmark.get_corpus_path("large")}).items():
        overrides = {"model.name": "textgcn", "data.path": str(data_path)}
        graph = build_graph(overrides, str(directory / f"graph-{name}"))
        adjacency = GraphPartition(graph).build_adjacency()
        states = torch.rand(adjacency.shape[1], STATE_WIDTH)
        seconds = _time_fastest_call(SparseMatrix(adjacency).multiply, states)
        giga_elements_per_second = adjacency.nnz * STATE_WIDTH / seconds / 1e9
        title = f"The sparse product, {name}: {adjacency.shape[0]:,} nodes"
        print_row(title, 2 * giga_elements_per_second, 4 * giga_elements_per_second)


def _measure_hardware_limits() -> None:
    matrix, thread_count = torch.rand(DENSE_MATRIX_SIZE, DENSE_MATRIX_SIZE), numba.get_num_threads()
    seconds = _time_fastest_call(torch.matmul, matrix, matrix)
    print_row("A dense product, by BLAS", 2 * DENSE_MATRIX_SIZE**3 / seconds / 1e9, "")
    for name, byte_count in BUFFER_BYTES_PER_THREAD.items():
        buffers = allocate_aligned(thread_count, byte_count // 4)
        buffers[:] = 0
        seconds = _time_fastest_call(_sum_buffers, buffers, READ_BYTES_PER_THREAD // byte_count)
        bandwidth = thread_count * READ_BYTES_PER_THREAD / seconds / 1e9
        print_row(f"Reading {name} a thread, sequentially", "", bandwidth)


def _time_fastest_call(function: Callable[..., object], *arguments: object) -> float:
    return min(time_call(function, *arguments) for _ in range(5))


@numba.njit(parallel=True, fastmath=True)
def _sum_buffers(buffers: np.ndarray, pass_count: int) -> float:
    """Read each row of the (threads, elements) `buffers` `pass_count` times, on its own thread."""
    total = np.float32(0)
    for thread_index in numba.prange(len(buffers)):
        for _ in range(pass_count):
            for index in range(buffers.shape[1]):
                total += buffers[thread_index, index]
    return total
