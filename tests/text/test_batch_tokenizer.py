import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from dist_textgraph.text.batch_tokenizer import BatchTokenizer
from dist_textgraph.text.tokenizer import TOKENIZERS


@given(st.lists(st.lists(st.sampled_from(["aa", "bb", "Cc,", "x", "dd-ee"])).map(" ".join)))
def test_phrases_match_scikit_learn_bigrams(texts):
    tokenizer = BatchTokenizer(
        pa.record_batch({"text": pa.array(texts, pa.string())}), TOKENIZERS[2]
    )
    split_bigrams = CountVectorizer(ngram_range=(2, 2), token_pattern=r"\w+|\S").build_analyzer()
    assert tokenizer.tokenize_phrases().to_arrow().to_pylist() == list(map(split_bigrams, texts))


def hash_texts(**columns):
    return BatchTokenizer(pa.record_batch(columns), TOKENIZERS[2]).hash_texts().tolist()


def test_text_hash_depends_only_on_normalized_text():
    first, variant, reordered, empty = hash_texts(text=["a café", " A&nbsp;CAFÉ\n", "café a", " "])
    assert first == variant != reordered
    assert empty == 0
    assert hash_texts(text=["other", "a café"])[1] == first


def test_text_hash_uses_name_only_without_text():
    expected = hash_texts(text=["a café", "a café", "joe"])
    assert hash_texts(text=["a café", "a café", ""], name=["ann", "", "joe"]) == expected
