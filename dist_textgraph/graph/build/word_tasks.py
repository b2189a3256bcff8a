"""Build tasks over words. Each computes a range of rows of the PMI block from all shards."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.graph import weights
from dist_textgraph.graph.stored_graph import (
    GraphDataPaths,
    StoredBlock,
    arrow_to_csr,
    csr_to_arrow,
)
from dist_textgraph.kernels.cpu.cooccurrence import WindowSpans, count_pairs
from dist_textgraph.kernels.cpu.csr import filter_entries

PAIRS_PER_TASK = 16_000_000  # bounds a task's memory
TARGET_TASK_COUNT = 16
PAIR_COST = 2  # of weighting and storing a pair, relative to counting one co-occurrence
TOKENS_PER_BATCH = 8_000_000


@dataclass(frozen=True)
class WordEdgesResult:
    """A stored block of word-word edges, and its row sums."""

    block: StoredBlock
    row_sums: NDArray[np.float64]


@dataclass(frozen=True)
class WindowCounts:
    """The corpus's sliding windows: their width, their count, and how many contain each word."""

    width: int
    total: int
    by_word: NDArray[np.int64]


def split_word_ranges(word_counts: NDArray[np.int64], window: int) -> list[range]:
    """Split the vocabulary into ranges with about equal run time and bounded memory use."""
    cooccurrence_counts = word_counts * (2 * window - 2)
    max_pair_counts = np.minimum(cooccurrence_counts, len(word_counts))
    # The last term is for the bitmap of all words that each row scans.
    costs = cooccurrence_counts + PAIR_COST * max_pair_counts + len(word_counts) // 32
    # A load is a fraction of one task's budget of time or of memory, whichever is larger.
    time_loads = costs / max(costs.sum() / TARGET_TASK_COUNT, PAIRS_PER_TASK / TARGET_TASK_COUNT)
    cumulative_loads = np.maximum(time_loads, max_pair_counts / PAIRS_PER_TASK).cumsum()
    task_count = int(np.ceil(cumulative_loads[-1]))
    boundary_loads = np.arange(1, task_count) * cumulative_loads[-1] / task_count
    boundaries = {0, *cumulative_loads.searchsorted(boundary_loads).tolist(), len(word_counts)}
    return [range(start, stop) for start, stop in pairwise(sorted(boundaries))]


def build_pmi_edges(
    paths: GraphDataPaths, shard_count: int, windows: WindowCounts, word_range: range
) -> tuple[WordEdgesResult, NDArray[np.int64]]:
    """Store the PMI edges of `word_range`, and return them with their evidence histogram."""
    pair_counts = (
        np.zeros(len(word_range) + 1, np.int64),
        np.zeros(0, np.int32),
        np.zeros(0, np.int64),
    )
    word_count = len(windows.by_word)
    for spans in _iter_span_batches(paths, shard_count):
        pair_counts = count_pairs(
            spans, word_range.start, word_range.stop, word_count, windows.width, pair_counts
        )
    edges, evidence = weights.compute_positive_pmi(
        pair_counts, word_range.start, windows.by_word, windows.total
    )
    evidence_path = paths.get_work_path("evidence", word_range.start)
    evidence_path.write_batches(pa.record_batch({"level": evidence}))
    histogram = np.bincount(evidence, minlength=weights.EVIDENCE_LEVEL_COUNT)
    return _write_edge_block(paths, "pairs", word_range.start, edges), histogram


def find_prune_threshold(histogram: NDArray[np.int64], max_edge_count: int) -> int:
    """Return the lowest evidence level that keeps at most `max_edge_count` edges.

    Both directions of an edge have the same level, so pruning preserves symmetry.
    """
    kept_counts = histogram[::-1].cumsum()[::-1]
    return int(np.count_nonzero(kept_counts > max_edge_count))


def prune_edges(
    paths: GraphDataPaths, word_count: int, min_level: int, block: StoredBlock
) -> WordEdgesResult:
    """Store a copy of `block` without the edges whose evidence is below `min_level`."""
    edges = arrow_to_csr((paths.directory / block.file).read_batch()["words"], word_count)
    evidence = paths.get_work_path("evidence", block.first_row).read_batch()["level"].to_numpy()
    kept_edges = filter_entries(edges, evidence >= min_level)
    return _write_edge_block(paths, "pruned", block.first_row, kept_edges)


def _iter_span_batches(paths: GraphDataPaths, shard_count: int) -> Iterator[WindowSpans]:
    """Yield the window spans of all shards, in batches of about `TOKENS_PER_BATCH` tokens."""
    pending_batches, token_count = [], 0
    for index in range(shard_count):
        pending_batches.append(paths.get_work_path("spans", index).read_batch())
        token_count += len(pending_batches[-1])
        if token_count >= TOKENS_PER_BATCH or index == shard_count - 1:
            yield WindowSpans(
                *(column.to_numpy() for column in pa.concat_batches(pending_batches).columns)
            )
            pending_batches, token_count = [], 0


def _write_edge_block(
    paths: GraphDataPaths, prefix: str, first_row: int, edges: csr_array
) -> WordEdgesResult:
    file_name = f"{prefix}-{first_row:07}.arrow"
    (paths.directory / file_name).write_batches(pa.record_batch({"words": csr_to_arrow(edges)}))
    block = StoredBlock(file=file_name, first_row=first_row, rows=edges.shape[0], edges=edges.nnz)
    return WordEdgesResult(block, weights.sum_rows(edges))
