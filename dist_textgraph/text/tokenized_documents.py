"""A batch of documents as sequences of token ids."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_textgraph.kernels.cpu.csr import create_csr_view
from dist_textgraph.kernels.cpu.string_hash import hash_sequences, hash_strings
from dist_textgraph.text.chunks import Analyzer

LINEAR_SORT_TOKEN_THRESHOLD = 2000


@dataclass(frozen=True)
class TokenizedDocuments:
    """Token ids in CSR layout: document d is `vocabulary[ids[offsets[d]:offsets[d + 1]]]`."""

    vocabulary: pa.StringArray
    ids: NDArray[np.int32]
    offsets: NDArray[np.int32]

    @classmethod
    def create_empty(cls, document_count: int) -> "TokenizedDocuments":
        """Return `document_count` documents with no tokens."""
        offsets = np.zeros(document_count + 1, np.int32)
        return cls(pa.array([], pa.string()), offsets[:0], offsets)

    @classmethod
    def from_token_lists(cls, token_lists: pa.ListArray) -> "TokenizedDocuments":
        """Dictionary-encode one list of strings for each document."""
        encoded, offsets = token_lists.flatten().dictionary_encode(), token_lists.offsets.to_numpy()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), offsets - offsets[0])

    @classmethod
    def from_texts(cls, texts: pa.StringArray, normalize: Analyzer) -> "TokenizedDocuments":
        """Split `texts` at whitespace into normalized chunks.

        Normalization follows encoding, so the vocabulary may contain duplicates.
        """
        chunks = cls.from_token_lists(pc.utf8_split_whitespace(texts))
        return replace(chunks, vocabulary=normalize(chunks.vocabulary))

    def apply_analyzer(self, analyzer: Analyzer) -> "TokenizedDocuments":
        """Replace each chunk with its tokens. `analyzer` processes each distinct chunk once."""
        token_lists = pc.ascii_split_whitespace(analyzer(self.vocabulary))
        tokens = token_lists.flatten()
        kept_indices = np.flatnonzero(pc.binary_length(tokens).to_numpy())
        encoded = tokens.take(kept_indices).dictionary_encode()
        starts = kept_indices.searchsorted(token_lists.offsets.to_numpy()).astype(np.int32)
        expanded = pa.ListArray.from_arrays(starts, encoded.indices).take(self.ids)
        offsets = expanded.offsets.to_numpy()[self.offsets]
        return TokenizedDocuments(encoded.dictionary, expanded.flatten().to_numpy(), offsets)

    def build_bigrams(self, vocabulary_mask: NDArray[np.bool_]) -> "TokenizedDocuments":
        """Join adjacent tokens with a space, where `vocabulary_mask` selects both tokens."""
        is_allowed, vocabulary_size = vocabulary_mask[self.ids], max(len(self.vocabulary), 1)
        has_next = np.ones(len(self.ids) + 1, bool)
        has_next[self.offsets - 1] = False  # an offset of 0 writes to the extra last element
        starts = np.flatnonzero(has_next[:-2] & is_allowed[:-1] & is_allowed[1:])
        codes = self.ids[starts].astype(np.int64) * vocabulary_size + self.ids[starts + 1]
        encoded = pa.array(codes).dictionary_encode()
        token_pairs = map(
            self.vocabulary.take, np.divmod(encoded.dictionary.to_numpy(), vocabulary_size)
        )
        offsets = starts.searchsorted(self.offsets).astype(np.int32)
        return TokenizedDocuments(
            pc.binary_join_element_wise(*token_pairs, " "), encoded.indices.to_numpy(), offsets
        )

    def restrict_to_vocabulary(self, vocabulary: pa.StringArray) -> "TokenizedDocuments":
        """Re-encode with the ids of `vocabulary`, dropping the tokens that it lacks."""
        # Build the hash table from `self.vocabulary`, because a shard's vocabulary is the smaller.
        local_ids = pc.index_in(vocabulary, self.vocabulary).fill_null(-1).to_numpy()
        new_ids = np.full(len(self.vocabulary) + 1, -1, np.int32)  # -1 indexes the extra element
        new_ids[local_ids] = np.arange(len(vocabulary))
        return self.remap_ids(vocabulary, new_ids)

    def remap_ids(
        self, vocabulary: pa.StringArray, new_ids: NDArray[np.int32]
    ) -> "TokenizedDocuments":
        """Replace each id i with `new_ids[i]`, an index into `vocabulary` or -1 to drop it."""
        ids = new_ids[self.ids]
        kept_indices = np.flatnonzero(ids >= 0)
        return TokenizedDocuments(
            vocabulary, ids[kept_indices], kept_indices.searchsorted(self.offsets).astype(np.int32)
        )

    def hash_documents(self) -> NDArray[np.uint64]:
        """Return a hash of each document's token sequence, which is 0 if it has no tokens."""
        return hash_sequences(hash_strings(self.vocabulary), self.ids.copy(), self.offsets.copy())

    def to_count_matrix(self) -> csr_array:
        """Return the token counts, of shape (documents, vocabulary size), with sorted indices."""
        ones = np.ones(len(self.ids), np.float32)
        counts = create_csr_view(ones, self.ids.copy(), self.offsets.copy(), len(self.vocabulary))
        if (
            len(self.ids) > LINEAR_SORT_TOKEN_THRESHOLD
        ):  # two transpositions sort the rows in linear time
            counts = counts.tocsc()
        counts.sum_duplicates()
        return counts.tocsr()

    def to_arrow(self) -> pa.ListArray:
        """Return a list array of dictionary-encoded tokens, which `from_arrow` reads."""
        tokens = pa.DictionaryArray.from_arrays(self.ids, self.vocabulary)
        return pa.ListArray.from_arrays(self.offsets, tokens)

    @classmethod
    def from_arrow(cls, token_lists: pa.ListArray) -> "TokenizedDocuments":
        tokens = token_lists.values
        return cls(tokens.dictionary, tokens.indices.to_numpy(), token_lists.offsets.to_numpy())
