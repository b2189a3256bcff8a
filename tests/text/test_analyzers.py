import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.text import analyzers_v1
from dist_textgraph.text.analyzers import split_terms, split_verbatim, split_words
from tests.support.tokens import decode_tokens, tokenize_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's (really) GOOD, isn't it?!", "it 's ( really ) good , is n't it ? !"),
        ("we’ve 'quoted' x_y 3.5%", "we 've quoted x y 3 5"),
        ("Crème BRÛLÉE l'été Größe", "crème brûlée l été grösse"),
        (unicodedata.normalize("NFD", "café"), "café"),
        ("Привет,\u00a0мир हिन्दी", "привет , мир हिन्दी"),
        ("ＡＢＣ co\u00adop\u200d", "abc coop"),
        ("我们在北京学习，café", "我们 在 北京 学习 , café"),
        ("看café和iPhone", "看 café 和 iphone"),
        ("東京はとてもきれい", "東京 は とても きれい"),
        ("อร่อยมาก ສະບາຍດີທ່ານ ភាសាខ្មែរងាយស្រួល", "อร่อย มาก ສະບາຍດີ ທ່ານ ភាសាខ្មែរ ងាយស្រួល"),
        ("nice😀 £5 ©", "nice 😀 5"),
        ("  \n\t ", ""),
        ("... --", ""),
    ],
)
def test_split_words_normalizes_and_separates_punctuation(text, expected):
    assert decode_tokens(tokenize_texts(["x", text, ""], split_words)) == [
        ["x"],
        expected.split(),
        [],
    ]


@given(st.text("antsdA1'\",.!?()-_:+# ", max_size=40))
def test_split_words_keeps_version_1_rules_for_english(text):
    expected = tokenize_texts([text], analyzers_v1.split_words, analyzers_v1.normalize_text)
    assert decode_tokens(tokenize_texts([text], split_words)) == decode_tokens(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C, C++ & C# in R 4", "c , c++ & c# in r 4"),
        ("$3.50 -5% x_1 a->b €2", "$ 3.50 - 5 % x_1 a -> b € 2"),
        ("ok:-) :D ;(. <3 ^_^ note:done", "ok :-) :d ;( . <3 ^_^ note : done"),
        ("so😀😀👍🏽🇹🇭🇯🇵❤️", "so 😀 😀 👍 🏽 🇹🇭 🇯🇵 ❤"),
        ("a\x00b\x9fc", "a b c"),
        ("น้ำอร่อยมาก555", "น้ำ อร่อย มาก 555"),
        ("北京人 ok", "北 京 人 北京 京人 ok"),
        ("买iPhone了", "买 iphone 了 买iphone iphone了"),
        ("たかい 밥을", "た か い たか かい 밥 을 밥을"),
    ],
)
def test_split_terms_reads_every_script_and_symbol(text, expected):
    assert decode_tokens(tokenize_texts([text], split_terms)) == [expected.split()]


@given(st.text(st.characters(codec="utf-8")) | st.text("aé'&;:) 中かน้ำ😀\u200d\n"))
def test_split_verbatim_joins_to_text(text):
    assert "".join(split_verbatim(text)) == text


def test_split_verbatim_separates_tokens():
    expected = ["C++", " ", "isn't", ":-)", "😀", "caf&eacute;", "อร่อย", "มาก", "北京", "大学生"]
    assert list(split_verbatim("".join(expected))) == expected
