"""Token lookup in a model's vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.string_hash import hash_strings
from dist_textgraph.text.tokenized_documents import TokenizedDocuments


class VocabularyIndex:
    """A vocabulary sorted by hash once, so that a query need not scan or rehash it."""

    def __init__(self, vocabulary: pa.StringArray) -> None:
        hashes = hash_strings(vocabulary)
        order = hashes.argsort()
        self.vocabulary, self._sorted_hashes = vocabulary, hashes[order]
        # The trailing -1 is the result for a hash greater than every hash in the vocabulary.
        self._indices = np.r_[order, -1].astype(np.int32)

    def find_indices(self, tokens: pa.StringArray) -> NDArray[np.int32]:
        """Return each token's index in the vocabulary, or -1 if it is absent."""
        indices = self._indices[self._sorted_hashes.searchsorted(hash_strings(tokens))]
        candidates = self.vocabulary.take(pa.array(indices, mask=indices < 0))
        return np.where(pc.equal(candidates, tokens).fill_null(False), indices, -1)

    def count_tokens(self, tokens: TokenizedDocuments) -> csr_array:
        """Return the count matrix of `tokens`, of shape (documents, vocabulary size)."""
        return tokens.remap_ids(
            self.vocabulary, self.find_indices(tokens.vocabulary)
        ).to_count_matrix()
