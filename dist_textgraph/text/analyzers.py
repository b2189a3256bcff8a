"""Analyzers, which rewrite normalized chunks of text as space-separated tokens.

The graph uses words, and the linear models use terms. Arrow does most of the work, outside the GIL;
only non-ASCII chunks reach Python. Saved models depend on these rules, so changing them requires a
new version in `text.tokenizer`.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import regex

from dist_textgraph.text import segmenter
from dist_textgraph.text.chunks import apply_to_non_ascii, apply_where, vectorize
from dist_textgraph.text.normalization import CHARACTER_REFERENCE

# Arrow's patterns treat every non-ASCII character as a letter, so Python first separates or removes
# the others. Unicode character classes would take Arrow milliseconds to compile on every call.
LETTER_RANGES = "a-z0-9\x80-\U0010ffff"
_CJK_CHARACTER = f"[{segmenter.HAN_RANGES}{segmenter.KANA_RANGES}\uac00-\ud7a3]"  # and Hangul

_FLAG = "[\U0001f1e6-\U0001f1ff]{2}"
_EMOJI = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}--[©®]]"
_NON_ASCII_SYMBOL = r"[^\p{L}\p{M}\p{N}\x00-\x7f]"
_SYMBOL_PATTERN = regex.compile(rf"[\x80-\x9f]|({_FLAG}|{_NON_ASCII_SYMBOL})")
_EMOJI_OR_SYMBOL_PATTERN = regex.compile(rf"(?V1)({_FLAG}|{_EMOJI})|{_NON_ASCII_SYMBOL}")

_EMOTICON = r"[:;=]['-]?(?:[()]|[dpo3]\b)|</?3\b"
_SYMBOL_RUN = r"[!-/:-@\[-`{-~]{1,3}"


def _build_term_pattern(letter: str) -> str:
    """Match an emoticon, a decimal number, a word such as `x_1` or `c++`, or a run of symbols."""
    word = rf"{letter}+(?:_+{letter}+)*(?:\+\+|#\B)?"
    return rf"{_EMOTICON}|[0-9]+(?:[.,][0-9]+)+|{word}|{_SYMBOL_RUN}"


_TERM = _build_term_pattern(f"[{LETTER_RANGES}]")
_VERBATIM_LETTER = (
    rf"(?:[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}--[{segmenter.UNSPACED_RANGES}]]|(?<=\w)['’](?=\w)"
    r"|&[a-z](?:acute|grave|circ|uml|tilde|cedil|ring|slash|caron|zlig);|&#x?[0-9a-f]{2,3};)"
)
_VERBATIM_PATTERN = regex.compile(
    rf"(?V1si)(?P<unspaced>{segmenter.UNSPACED_RUN})|\s+|{_build_term_pattern(_VERBATIM_LETTER)}"
    rf"|{CHARACTER_REFERENCE}|\X"
)


def split_words(chunks: pa.StringArray) -> pa.StringArray:
    """Apply TextGCN's cleaning rules, extended to every script and to emoji."""

    def split_chunks(chunks: pa.StringArray) -> pa.StringArray:
        return split_punctuation(apply_to_non_ascii(chunks, _separate_words))

    return apply_where(chunks, pc.invert(pc.ascii_is_alnum(chunks)), split_chunks)


def split_terms(chunks: pa.StringArray) -> pa.StringArray:
    """Extract words, numbers, emoticons, emoji and symbols; for CJK, character 1- and 2-grams."""

    def split_chunks(chunks: pa.StringArray) -> pa.StringArray:
        chunks = apply_to_non_ascii(chunks, _separate_terms)
        chunks = pc.replace_substring_regex(chunks, rf"({_TERM})|[\x00-\x1f\x7f]", r"\1 ")
        return apply_where(chunks, contains_cjk(chunks), _split_cjk_ngrams)

    return apply_where(chunks, pc.invert(pc.ascii_is_alnum(chunks)), split_chunks)


def split_characters(chunks: pa.StringArray) -> pa.StringArray:
    """Make each character a token."""
    return vectorize(" ".join)(chunks)


def split_punctuation(chunks: pa.StringArray) -> pa.StringArray:
    """Make tokens of clitics and of `, ! ? ( )`, and replace other ASCII symbols with spaces."""
    # A curly apostrophe, which normalization has removed, marks the apostrophes to keep.
    chunks = pc.replace_substring_regex(chunks, r"(n)'(t)\b|'(s|ve|re|d|ll)\b", r" \1’\2\3")
    chunks = pc.replace_substring_regex(chunks, rf"[^{LETTER_RANGES},!?()]+", " ")
    chunks = pc.replace_substring_regex(chunks, r"[,!?()]", r" \0 ")
    return pc.replace_substring(chunks, "’", "'")


def split_verbatim(text: str) -> Iterator[str]:
    """Yield the tokens of `text` and their separators unmodified, so that they join to `text`."""
    for match in _VERBATIM_PATTERN.finditer(text):
        yield from segmenter.segment_run(match[0]) if match["unspaced"] else [match[0]]


def contains_cjk(chunks: pa.StringArray) -> pa.BooleanArray:
    """Return which chunks have a Chinese, Japanese or Korean character."""
    return pc.match_substring_regex(chunks, _CJK_CHARACTER)


def _separate_words(chunk: str) -> str:
    """Surround emoji and the words of unspaced scripts with spaces, and drop other symbols."""
    chunk = _EMOJI_OR_SYMBOL_PATTERN.sub(lambda match: f" {match[1] or ''} ", chunk)
    return segmenter.UNSPACED_RUN_PATTERN.sub(_pad_words, chunk)


def _separate_terms(chunk: str) -> str:
    """Surround non-ASCII symbols and the words of Southeast Asian scripts with spaces."""
    chunk = _SYMBOL_PATTERN.sub(lambda match: f" {(match[1] or '').strip()} ", chunk)
    return segmenter.SOUTHEAST_ASIAN_RUN_PATTERN.sub(_pad_words, chunk)


def _pad_words(run: regex.Match[str]) -> str:
    return f" {' '.join(segmenter.segment_run(run[0]))} "


def _split_cjk_ngrams(chunks: pa.StringArray) -> pa.StringArray:
    """Emit unigrams and bigrams. A unigram is a CJK character, or a term in another script."""

    def append_bigrams(chunk: str) -> str:
        unigrams = chunk.split()
        return " ".join([*unigrams, *map(str.__add__, unigrams, unigrams[1:])])

    return vectorize(append_bigrams)(pc.replace_substring_regex(chunks, _CJK_CHARACTER, r" \0 "))
