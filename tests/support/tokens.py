"""Conversions between strings and `TokenizedDocuments`."""

from itertools import pairwise

import pyarrow as pa

from dist_textgraph.text.normalization import normalize_text
from dist_textgraph.text.tokenized_documents import TokenizedDocuments


def decode_tokens(tokens):
    flat_tokens = tokens.vocabulary.take(tokens.ids).to_pylist()
    return [flat_tokens[start:stop] for start, stop in pairwise(tokens.offsets)]


def tokenize_texts(texts, analyzer, normalize=normalize_text):
    return TokenizedDocuments.from_texts(pa.array(texts, pa.string()), normalize).apply_analyzer(
        analyzer
    )
