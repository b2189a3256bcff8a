"""Version 1 of the analyzers, which format 1 graphs and models use. These rules must not change."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from dist_textgraph.text.analyzers import LETTER_RANGES, split_punctuation
from dist_textgraph.text.chunks import apply_where, vectorize
from dist_textgraph.text.segmenter import load_segmenter

_INVISIBLE_CODE_POINTS = (0xAD, *range(0x200C, 0x2010), 0x2060, *range(0xFE00, 0xFE10), 0xFEFF)
_TRANSLATION_TABLE = dict.fromkeys(_INVISIBLE_CODE_POINTS) | {ord("’"): "'"}


def normalize_text(chunks: pa.StringArray) -> pa.StringArray:
    """Lowercase, apply NFKC and remove invisible characters. Analyzers expect this form."""
    normalize_unicode = vectorize(
        lambda chunk: unicodedata.normalize("NFKC", chunk.translate(_TRANSLATION_TABLE)).lower()
    )
    return apply_where(
        pc.ascii_lower(chunks), pc.invert(pc.string_is_ascii(chunks)), normalize_unicode
    )


def split_words(chunks: pa.StringArray) -> pa.StringArray:
    """Apply TextGCN's cleaning rules, extended to any alphabet, and segment Chinese with jieba."""
    chunks = apply_where(
        chunks,
        pc.invert(pc.ascii_is_alnum(chunks)),
        lambda chunks: split_punctuation(_blank_symbols(chunks)),
    )
    return apply_where(chunks, contains_chinese(chunks), vectorize(_segment_chinese))


def split_terms(chunks: pa.StringArray) -> pa.StringArray:
    """Extract words of at least two characters, or character unigrams and bigrams for Chinese."""
    is_chinese = contains_chinese(chunks)
    is_ascii_term = pc.and_(pc.ascii_is_alnum(chunks), pc.greater(pc.binary_length(chunks), 1))
    chunks = apply_where(
        chunks, pc.invert(pc.or_(is_ascii_term, is_chinese)), _drop_single_characters
    )
    split_ngrams = vectorize(lambda chunk: " ".join([*chunk, *map(str.__add__, chunk, chunk[1:])]))
    return apply_where(chunks, is_chinese, split_ngrams)


def split_verbatim(text: str) -> Iterator[str]:
    """Yield the words of `text` and their separators unmodified, so that they join to `text`."""
    for span in re.findall(r"[\u3400-\u9fff]+|[^\s\u3400-\u9fff]+|\s+", text):
        if "\u3400" <= span[0] <= "\u9fff":
            yield from _segment_chinese(span).split()
        else:
            yield from map("".join, (group for _, group in groupby(span, _is_word_character)))


def contains_chinese(chunks: pa.StringArray) -> pa.BooleanArray:
    return pc.match_substring_regex(chunks, r"\p{Han}")


def _is_word_character(character: str) -> bool:
    return _is_letter(character) or character in "'’"


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"  # Hindi and Thai write vowels with marks


def _blank_symbols(chunks: pa.StringArray) -> pa.StringArray:
    """Replace each character that is neither ASCII nor a letter with a space."""

    def blank_symbol(match: re.Match[str]) -> str:
        return match[0] if _is_letter(match[0]) else " "

    blank_all = vectorize(lambda chunk: re.sub(r"[^\w\x00-\x7f]", blank_symbol, chunk))
    return apply_where(chunks, pc.invert(pc.string_is_ascii(chunks)), blank_all)


def _drop_single_characters(chunks: pa.StringArray) -> pa.StringArray:
    # Two spaces between words keep the matches of adjacent single characters from overlapping.
    chunks = pc.replace_substring_regex(_blank_symbols(chunks), rf"[^{LETTER_RANGES}_]+", "  ")
    return pc.replace_substring_regex(chunks, r"(?:^| )[^ ](?: |$)", " ")


def _segment_chinese(chunk: str) -> str:
    segment = load_segmenter({})
    # jieba would split accented words and clitics into letters.
    span_words = ([span] if max(span) < "\u2e80" else segment(span) for span in chunk.split())
    return " ".join(word for words in span_words for word in words)
