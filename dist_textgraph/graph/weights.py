"""Edge weights of TextGCN's graph (Yao, Mao and Luo, 2019).

    A[document, word] = count * ln(N / df)
    A[word, word] = max(PMI, 0),  PMI(a, b) = ln(p(a, b) / (p(a) p(b)))

N is the document count, df a word's document frequency, and p the fraction of sliding windows that
contain the given words. Models use D^-1/2 (A + I) D^-1/2, where D has the row sums of A + I.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.cooccurrence import PairCounts
from dist_textgraph.kernels.cpu.csr import create_csr_view
from dist_textgraph.kernels.cpu.jit import jit_serial

EVIDENCE_LEVEL_COUNT = 1 << 15


def compute_idf(
    document_frequencies: NDArray[np.int64], document_count: int
) -> NDArray[np.float64]:
    """Return ln(N / df) for each word."""
    return np.log(document_count / document_frequencies)


def compute_tf_idf(counts: csr_array, idf: NDArray[np.float64]) -> csr_array:
    """Return count * idf, of shape (documents, words)."""
    weights = counts.copy()
    weights.data *= idf[weights.indices]
    weights.eliminate_zeros()  # a word that occurs in every document has an IDF of 0
    return weights


def sum_rows(weights: csr_array) -> NDArray[np.float64]:
    """Return the row sums, accumulated in float64."""
    return weights @ np.ones(weights.shape[1])


def compute_degree_scales(degrees: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return the diagonal of D^-1/2."""
    return (degrees**-0.5).astype(np.float32)


def compute_positive_pmi(
    pair_counts: PairCounts,
    first_row: int,
    word_window_counts: NDArray[np.int64],
    window_count: int,
) -> tuple[csr_array, NDArray[np.uint16]]:
    """Return the word-word rows that start at `first_row`, and each edge's evidence level.

    Evidence is count * PMI, which favors neither rare coincidences nor frequent words that co-occur
    by chance. It is quantized to `EVIDENCE_LEVEL_COUNT` levels, so that a histogram gives the
    pruning threshold.
    """
    offsets, columns, counts, ratios = _select_positive_pairs(
        pair_counts, first_row, word_window_counts, window_count
    )
    pmi = np.log(ratios, out=ratios)
    evidence = np.multiply(counts, pmi, out=counts)
    levels = evidence.view(np.uint16)[1::2].copy()  # positive floats sort by their high 16 bits
    return create_csr_view(pmi, columns, offsets, len(word_window_counts)), levels


@jit_serial
def _select_positive_pairs(
    pair_counts: PairCounts,
    first_row: int,
    word_window_counts: NDArray[np.int64],
    window_count: int,
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32], NDArray[np.float32]]:
    """Select the pairs of distinct words whose ratio p(a, b) / (p(a) p(b)) exceeds 1.

    Returns CSR offsets and columns, with each entry's co-occurrence count and ratio.
    """
    offsets, columns, counts = pair_counts
    kept_offsets, kept_columns = np.zeros_like(offsets), np.empty_like(columns)
    kept_counts, ratios = np.empty(len(columns), np.float32), np.empty(len(columns), np.float32)
    kept_count = np.uint64(0)
    for row in range(len(offsets) - 1):
        word = first_row + row
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            neighbor, count = np.uint32(columns[entry]), np.float64(counts[entry])
            ratio = (
                count
                * window_count
                / (np.float64(word_window_counts[word]) * word_window_counts[neighbor])
            )
            # Branchless: always write the entry, and advance only if it is kept.
            kept_columns[kept_count] = neighbor
            kept_counts[kept_count] = count
            ratios[kept_count] = ratio
            kept_count += np.uint64((np.float32(ratio) > 1) & (neighbor != word))
        kept_offsets[row + 1] = kept_count
    return kept_offsets, kept_columns[:kept_count], kept_counts[:kept_count], ratios[:kept_count]
