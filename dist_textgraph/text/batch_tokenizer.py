"""Tokenization of a batch of rows, shared by graph construction and prediction."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.tokenizer import Tokenizer


def get_full_text(rows: pa.RecordBatch) -> pa.StringArray:
    """Return each row's raw text, preceded by its `name` if it has one."""
    if not _has_names(rows):
        return rows["text"]
    name_and_text = pc.binary_join_element_wise(rows["name"], rows["text"], " ")
    return pc.if_else(pc.equal(rows["name"], ""), rows["text"], name_and_text)


def find_non_blank_texts(texts: pa.StringArray) -> NDArray[np.bool_]:
    """Return a mask of the texts that have a visible character."""
    is_visible = pc.match_substring_regex(texts, r"[^\p{Z}\p{Cc}\p{Cf}\x{FFFD}]")
    return is_visible.to_numpy(zero_copy_only=False)


def _has_names(rows: pa.RecordBatch) -> bool:
    return "name" in rows.column_names and bool(pc.max(pc.binary_length(rows["name"])).as_py())


class BatchTokenizer:
    """Produces each kind of token for a batch of rows, sharing the intermediate results."""

    def __init__(self, rows: pa.RecordBatch, tokenizer: Tokenizer) -> None:
        self.rows, self.tokenizer, self.has_names = rows, tokenizer, _has_names(rows)
        self._chunks = self._split_chunks(rows["text"])
        self._terms: TokenizedDocuments | None = None

    def tokenize(self, kind: str) -> TokenizedDocuments:
        """Return the tokens of `kind`, one of the names under which a graph stores tokens."""
        tokenizers = {
            "words": self.tokenize_words,
            "terms": self.tokenize_terms,
            "phrases": self.tokenize_phrases,
            "names": self.tokenize_names,
        }
        return tokenizers[kind]()

    def tokenize_words(self) -> TokenizedDocuments:
        """Return the words of the text, which are the graph's word nodes."""
        return self._chunks.apply_analyzer(self.tokenizer.split_words)

    def tokenize_terms(self) -> TokenizedDocuments:
        """Return the terms of the name and the text, which are the linear model's features."""
        # Not a cached_property: in Python 3.11 its lock is shared by all instances and threads.
        if not self._terms:
            chunks = (
                self._split_chunks(get_full_text(self.rows)) if self.has_names else self._chunks
            )
            self._terms = chunks.apply_analyzer(self.tokenizer.split_terms)
        return self._terms

    def tokenize_phrases(self) -> TokenizedDocuments:
        """Return bigrams of adjacent terms, except CJK terms, which include bigrams already."""
        terms = self.tokenize_terms()
        is_ngram = self.tokenizer.is_character_ngram(terms.vocabulary)
        return terms.build_bigrams(~is_ngram.to_numpy(zero_copy_only=False))

    def tokenize_names(self) -> TokenizedDocuments:
        """Return the words of the `name` column."""
        if not self.has_names:
            return TokenizedDocuments.create_empty(len(self.rows))
        return self._split_chunks(self.rows["name"]).apply_analyzer(self.tokenizer.split_words)

    def hash_texts(self) -> NDArray[np.uint64]:
        """Hash the terms of each row's text, or of its name if it has no text; 0 if neither."""
        hashes = self.tokenize_terms().hash_documents()
        if not self.has_names:
            return hashes
        text_hashes = self._chunks.apply_analyzer(self.tokenizer.split_terms).hash_documents()
        return np.where(text_hashes != 0, text_hashes, hashes)

    def _split_chunks(self, texts: pa.StringArray) -> TokenizedDocuments:
        return TokenizedDocuments.from_texts(texts, self.tokenizer.normalize)
