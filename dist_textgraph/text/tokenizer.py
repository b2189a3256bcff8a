"""`Tokenizer`: one version of the rules that turn text into tokens."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import stopwords

from dist_textgraph.text import analyzers, analyzers_v1, normalization, segmenter
from dist_textgraph.text.chunks import Analyzer

TokenizerVersion = Literal[1, 2]
"""Stored with graphs and models. Those of format 1 have version 1."""

LATEST_TOKENIZER_VERSION: TokenizerVersion = 2


@dataclass(frozen=True, kw_only=True)
class Tokenizer:
    normalize: Analyzer
    """The other analyzers expect its output."""

    split_words: Analyzer
    split_terms: Analyzer

    is_character_ngram: Callable[[pa.StringArray], pa.BooleanArray]
    """Selects the terms that include bigrams already, and therefore form no phrases."""

    load_segmenter: Callable[[segmenter.UserDictionary], segmenter.Segmenter]
    """Creates the function that splits a chunk into MaskGCN's words."""

    split_verbatim: Callable[[str], Iterator[str]]
    """Splits raw text into spans that join to that text."""

    is_word: Callable[[str], bool]
    """Whether a normalized span of `split_verbatim` can be a feature."""

    normalizes_stop_words: bool

    def list_stop_words(self, language: str) -> pa.StringArray:
        words = pa.array(
            [] if language == "none" else stopwords.get_stopwords(language), pa.string()
        )
        return self.normalize(words) if self.normalizes_stop_words else words


TOKENIZERS: dict[TokenizerVersion, Tokenizer] = {
    1: Tokenizer(
        normalize=analyzers_v1.normalize_text,
        split_words=analyzers_v1.split_words,
        split_terms=analyzers_v1.split_terms,
        is_character_ngram=analyzers_v1.contains_chinese,
        load_segmenter=segmenter.load_segmenter,
        split_verbatim=analyzers_v1.split_verbatim,
        is_word=lambda span: any(map(str.isalnum, span)),
        normalizes_stop_words=False,
    ),
    2: Tokenizer(
        normalize=normalization.normalize_text,
        split_words=analyzers.split_words,
        split_terms=analyzers.split_terms,
        is_character_ngram=analyzers.contains_cjk,
        load_segmenter=segmenter.load_multilingual_segmenter,
        split_verbatim=analyzers.split_verbatim,
        is_word=lambda span: bool(span.strip()),
        normalizes_stop_words=True,
    ),
}
