import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from dist_textgraph.text.analyzers_v1 import normalize_text, split_terms, split_words
from tests.support.tokens import decode_tokens, tokenize_texts


@given(st.lists(st.text("abAé1_-'., \n", max_size=30), max_size=5))
def test_split_terms_matches_scikit_learn(texts):
    expected = list(map(CountVectorizer().build_analyzer(), texts))
    assert decode_tokens(tokenize_texts(texts, split_terms, normalize_text)) == expected


@pytest.mark.parametrize(
    ("analyzer", "expected"),
    [
        (split_words, "größe c amp t 恤 北京 人 น\u0e49\u0e4d\u0e32อร่อย"),
        (split_terms, "größe amp t 恤 t恤 北 京 人 北京 京人 น\u0e49\u0e4d\u0e32อร่อย"),
    ],
)
def test_tokens_match_format_1(analyzer, expected):
    tokens = tokenize_texts(["Größe C++ 😀 &amp; T恤 北京人 น้ำอร่อย"], analyzer, normalize_text)
    assert decode_tokens(tokens) == [expected.split()]
