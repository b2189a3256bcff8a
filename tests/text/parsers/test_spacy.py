import pytest
import spacy
from spacy.tokens import Doc

from dist_textgraph.errors import InputError
from dist_textgraph.text.parsers import load_parser
from tests.support.parsers import generate_sentences


def test_spacy_heads_match_reference_pipeline(parser_directories):
    reference, sentences = spacy.load(parser_directories["spacy"]), generate_sentences(40)
    docs = [reference.get_pipe("parser")(Doc(reference.vocab, words)) for words in sentences]
    heads = load_parser("spacy", str(parser_directories["spacy"])).predict_heads(sentences)
    assert heads == [[word.head.i for word in doc] for doc in docs]
    assert len(set(map(tuple, heads))) > 20


def test_spacy_rejects_pipeline_without_parser(tmp_path):
    spacy.blank("zh").to_disk(tmp_path)
    with pytest.raises(InputError, match="no parser component"):
        load_parser("spacy", str(tmp_path))


@pytest.mark.slow
def test_spacy_pretrained_model_finds_expected_heads():
    expected = {
        "我 喜欢 足球": [1, 1, 1],
        "他 买 了 一 本 书 。": [1, 1, 1, 5, 3, 1, 1],
        "中国 银行 今天 提高 了 贷款 利率": [1, 3, 3, 3, 3, 6, 3],
    }
    heads = load_parser("spacy", None).predict_heads([text.split() for text in expected])
    assert heads == list(expected.values())


@pytest.mark.slow
def test_spacy_pretrained_model_is_identical_by_name_and_by_directory():
    [directory] = spacy.util.get_package_path("zh_core_web_sm").glob("zh_core_web_sm-*")
    by_name, local = load_parser("spacy", None), load_parser("spacy", str(directory))
    assert (by_name.model, local.model) == ("zh_core_web_sm", str(directory))
    assert by_name.fingerprint == local.fingerprint == directory.name
    assert by_name.predict_heads(generate_sentences(20)) == local.predict_heads(
        generate_sentences(20)
    )
