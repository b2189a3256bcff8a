import jieba
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.text.segmenter import load_multilingual_segmenter, load_segmenter

FRAGMENTS = "我们 研究 生命 起源 北京 大学 杭研 云计算 的 了 3 4.5 % - . km f35 c++ , 😀".split()


@pytest.fixture(scope="module", params=[{}, {"云计算": None, "生命起源": 50, "的": 0}], ids=str)
def segmenters(request):
    reference = jieba.Tokenizer()
    reference.FREQ, reference.total = reference.gen_pfdict(reference.get_dict_file())
    reference.initialized = True
    for word, frequency in request.param.items():
        reference.add_word(word, frequency)
    return load_segmenter(request.param), reference.lcut


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join), min_size=20))
def test_segmenter_matches_jieba(segmenters, texts):
    segment, reference_segment = segmenters
    assert list(map(segment, texts)) == list(map(reference_segment, texts))


def test_segmenter_accepts_frequency_above_64_bits():
    assert load_segmenter({"究生": 10**30})("究生命") == ["究生", "命"]


def test_multilingual_segmenter_keeps_words_of_other_scripts():
    expected = ["我们", "café", "，", "привет", "อร่อย", "มาก", "3", "とても", "きれい"]
    assert load_multilingual_segmenter({})("".join(expected)) == expected
