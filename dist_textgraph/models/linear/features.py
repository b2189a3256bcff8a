"""TF-IDF vectors, as scikit-learn's `TfidfVectorizer(sublinear_tf=True)` computes them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.csr import create_csr_view
from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.vocabulary_index import VocabularyIndex


class TfIdfFeatures(NamedTuple):
    vocabulary: pa.RecordBatch
    """The `token` and `idf` of each feature."""

    vectors: csr_array
    """(documents, features + 1). The last column is the bias feature."""


class TfIdfVectorizer:
    """Maps new documents to the feature space of a `TfIdfFeatures.vocabulary`."""

    def __init__(self, vocabulary: pa.RecordBatch) -> None:
        self._index, self._idf = VocabularyIndex(vocabulary["token"]), vocabulary["idf"].to_numpy()

    def build_vectors(self, *token_streams: TokenizedDocuments) -> csr_array:
        """Return the vectors of the documents. Each stream is one kind of token of all of them."""
        first_counts, *other_counts = map(self._index.count_tokens, token_streams)
        return build_tf_idf_vectors(sum(other_counts, first_counts), self._idf)


def compute_tf_idf_features(
    counts: csr_array,
    tokens: pa.Array,
    document_frequencies: NDArray[np.int64],
    document_count: int,
    min_frequency: int = 1,
) -> TfIdfFeatures:
    """Vectorize (documents, tokens) `counts` over the tokens in `min_frequency` or more documents.

    idf = 1 + ln((1 + document_count) / (1 + document_frequency))
    """
    columns = np.flatnonzero(document_frequencies >= min_frequency)
    idf = 1 + np.log((1 + document_count) / (1 + document_frequencies[columns]))
    idf = idf.astype(np.float32)
    vocabulary = pa.record_batch({"token": tokens.take(columns), "idf": idf})
    return TfIdfFeatures(vocabulary, build_tf_idf_vectors(counts[:, columns], idf))


def build_tf_idf_vectors(counts: csr_array, idf: NDArray[np.float32]) -> csr_array:
    """Return the L2-normalized rows of (1 + ln count) * idf, each followed by a bias feature."""
    (row_count, token_count), row_ends = counts.shape, counts.indptr[1:]
    row_indices = np.arange(row_count, dtype=np.int32).repeat(np.diff(counts.indptr))
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    values /= np.sqrt(np.bincount(row_indices, values**2)).astype(np.float32)[row_indices]
    entries = np.insert(values, row_ends, 1), np.insert(counts.indices, row_ends, token_count)
    return create_csr_view(*entries, counts.indptr + np.arange(row_count + 1), token_count + 1)


def find_rows_with_terms(vectors: csr_array) -> NDArray[np.bool_]:
    """Return which rows of `build_tf_idf_vectors` have an entry besides the bias feature."""
    return np.diff(vectors.indptr) > 1
