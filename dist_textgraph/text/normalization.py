"""The normalization that precedes all tokenization. Saved models depend on these rules."""

import html
import unicodedata
from html.entities import html5

import pyarrow as pa
import pyarrow.compute as pc
import regex

from dist_textgraph.text.chunks import apply_to_non_ascii, apply_where, vectorize

# The semicolon is required, so that the "&copy=1" of a URL is not decoded. Text that was escaped
# repeatedly has further "amp;" prefixes.
CHARACTER_REFERENCE = r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[a-zA-Z][a-zA-Z0-9]{1,31};)"

_CHARACTER_REFERENCE_PATTERN = regex.compile(CHARACTER_REFERENCE)
_IGNORED_PATTERN = regex.compile(
    r"[\p{Cf}\p{Default_Ignorable_Code_Point}"
    r"\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points and cantillation
    r"\u0610-\u061a\u064b-\u0652\u0656-\u065f\u0670"  # Arabic vowel marks
    r"\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed"  # Quranic marks
    r"\u0640\u0730-\u074a]+"  # tatweel and Syriac points
)
# Case folding turns "İ" into "i" and a combining dot. Cyrillic marks stress with an acute accent.
_REDUNDANT_MARK_PATTERN = regex.compile(r"(?<=i)\u0307+|(?<=\p{Cyrillic})\u0301+")
_REPLACEMENTS = {
    "’": "'",
    "\ufffd": " ",  # an undecodable byte or an unpaired surrogate
    # NFKC decomposes these Thai and Lao letters, but ICU's dictionaries have the composed forms.
    "\u0e4d\u0e32": "\u0e33",
    "\u0ecd\u0eb2": "\u0eb3",
}


def normalize_text(chunks: pa.StringArray) -> pa.StringArray:
    """Decode HTML character references, apply NFKC and case folding, and remove optional marks."""
    chunks = apply_where(chunks, pc.match_substring(chunks, "&"), vectorize(_decode_references))
    return apply_to_non_ascii(pc.ascii_lower(chunks), _normalize_unicode)


def _decode_references(chunk: str) -> str:
    def decode_reference(match: regex.Match[str]) -> str:
        name = match[1]
        if name.startswith("#"):
            return html.unescape(f"&{name}")
        return html5.get(name) or html5.get(name.lower(), f"&{name}")

    return _CHARACTER_REFERENCE_PATTERN.sub(decode_reference, chunk)


def _normalize_unicode(chunk: str) -> str:
    # "I" is the capital of the dotless i in Turkish and of "i" elsewhere, so all three are merged.
    folded = unicodedata.normalize("NFKD", chunk).casefold().replace("ı", "i")
    chunk = unicodedata.normalize("NFKC", _IGNORED_PATTERN.sub("", folded))
    if "\u0307" in chunk or "\u0301" in chunk:
        chunk = unicodedata.normalize("NFKC", _REDUNDANT_MARK_PATTERN.sub("", chunk))
    for old, new in _REPLACEMENTS.items():
        chunk = chunk.replace(old, new)
    return chunk
