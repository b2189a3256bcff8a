"""POI GCN's place-place edges, weighted by the cosine similarity of binary name vectors.

Let S, of shape (documents, name words), be the binary name matrix with L2-normalized rows. The name
block of A is S S^T without its diagonal. It has an entry for every two places that share a word, so
it is never materialized: it is applied as two sparse products, S (S^T X). The diagonal of S S^T is
1 for a named place, and serves as that place's self-loop.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


def build_name_vectors(counts: csr_array) -> csr_array:
    """Return the rows of S for a matrix of name word `counts`."""
    vectors, word_counts = counts.copy(), np.diff(counts.indptr)
    vectors.data = np.repeat(word_counts, word_counts).astype(np.float32) ** np.float32(-0.5)
    return vectors


def has_name(vectors: csr_array) -> NDArray[np.bool_]:
    """Return a mask of the rows of S that have at least one name word."""
    return np.diff(vectors.indptr) > 0


def sum_similarities(vectors: csr_array, totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each row's total cosine similarity to all places. `totals` are S's column sums."""
    return vectors @ totals
