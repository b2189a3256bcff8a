import html
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.text.normalization import normalize_text

ALPHABET = "aIisSßẞİıéÉñΣσςάЖжёйكتابשלוםน้ำກຳかガｶ中밥Ａ½ﬁ1😀'’"
texts = st.text(ALPHABET, max_size=20)
unicode_texts = st.text(st.characters(codec="utf-8", exclude_characters="&＆﹠"), max_size=20)


def normalize(text):
    return normalize_text(pa.array([text], pa.string()))[0].as_py()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("İZMİR ISPARTA ısparta", "izmir isparta isparta"),
        ("Maß MASS ΟΔΟΣ οδος", "mass mass οδοσ οδοσ"),
        ("جَمِيلٌ قـبـيـح أَكَلَ", "جميل قبيح أكل"),
        ("שָׁלוֹם", "שלום"),
        ("доро\u0301га ёж ѓ", "дорога ёж ѓ"),
        ("हिन्दी น้ำ ກຳ", "हिन्दी น้ำ ກຳ"),
        ("&Eacute;t&#xE9; &#246;l &amp;amp;lt;3 &QUOT;", 'été öl <3 "'),
        ("R&D ?a=1&copy=2 &unknown;", "r&d ?a=1&copy=2 &unknown;"),
        ("a\ufffdb&#xD83D;c", "a b c"),
    ],
)
def test_normalization_gives_expected_text(text, expected):
    assert normalize(text) == expected


@given(texts | unicode_texts)
def test_normalization_is_idempotent(text):
    assert normalize(normalize(text)) == normalize(text)


@given(texts | unicode_texts, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_normalization_ignores_unicode_form(text, form):
    assert normalize(unicodedata.normalize(form, text)) == normalize(text)


@given(texts, st.sampled_from([str.upper, str.lower, str.title, str.casefold]))
def test_normalization_ignores_case(text, change_case):
    assert normalize(change_case(text)) == normalize(text)


@given(texts, st.sampled_from("\u00ad\u200b\u200d\u200e\u202b\u2066\ufe0f\ufeff\u064e\u0640\u05b8"))
def test_normalization_ignores_invisible_characters_and_optional_marks(text, character):
    assert normalize(character.join(text)) == normalize(text)


@given(texts)
def test_normalization_decodes_character_references(text):
    escaped = html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
    assert normalize(escaped) == normalize(html.escape(escaped)) == normalize(text)
