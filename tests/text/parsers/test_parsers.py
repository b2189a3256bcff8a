import shutil
import sys

import pytest

from dist_textgraph.errors import InputError
from dist_textgraph.text.parsers import load_parser
from tests.support.parsers import WORDS, generate_sentences, save_tiny_ltp, save_tiny_spacy

EDGE_CASE_SENTENCES = [
    [],
    ["足球"],
    ["😀", "𠮷", "iphone", "15", "%"],
    ["我", "\u0301", "喜欢", "\ufe0f", "\ufffd", "足球"],  # LTP's tokenizer drops three of these
    ["\ufe0f"],
    ["a" * 500],
    ["球"] * 500,
    ["한한"] * 250,  # 1,500 of LTP's tokens
    [],
]


def find_roots(heads):
    """Return the indices at which the chains of `heads` end, asserting that there is no cycle."""
    ends = heads
    for _ in heads:
        ends = [heads[word] for word in ends]
    assert all(heads[end] == end for end in ends), "the arcs have a cycle"
    return set(ends)


@pytest.fixture(scope="module", params=["ltp", "spacy", pytest.param(None, marks=pytest.mark.slow)])
def parser(request, parser_directories):
    name = request.param
    return load_parser(name, str(parser_directories[name])) if name else load_parser("spacy", None)


def test_parser_returns_valid_heads_for_edge_cases(parser):
    for words, heads in zip(
        EDGE_CASE_SENTENCES, parser.predict_heads(EDGE_CASE_SENTENCES), strict=True
    ):
        assert len(heads) == len(words)
        assert all(type(head) is int and 0 <= head < len(words) for head in heads)
        assert bool(find_roots(heads)) == bool(words)


def test_parser_accepts_empty_input(parser):
    assert parser.predict_heads([]) == []
    assert parser.predict_heads([[], []]) == [[], []]


def test_heads_are_independent_of_batch_composition(parser):
    sentences = [*generate_sentences(100), [], *[["足球", "比赛", word] * 20 for word in WORDS]]
    assert parser.predict_heads(sentences) == [
        parser.predict_heads([words])[0] for words in sentences
    ]


@pytest.mark.parametrize(("name", "save"), [("ltp", save_tiny_ltp), ("spacy", save_tiny_spacy)])
def test_fingerprint_depends_on_weights_not_directory(name, save, parser_directories, tmp_path):
    directories = (
        parser_directories[name],
        shutil.copytree(parser_directories[name], tmp_path / "copy"),
        save(tmp_path / "new", 1),
    )
    first, copy, other = (
        load_parser(name, str(directory)).fingerprint for directory in directories
    )
    assert first == copy != other


@pytest.mark.parametrize("missing", ["library", "model"])
@pytest.mark.parametrize(
    ("name", "library", "expected_hint"),
    [
        (
            "ltp",
            "ltp_core.models.ltp_model",
            r"the Hugging Face hub.*--parser spacy or --parser none",
        ),
        (
            "spacy",
            "spacy",
            r"download zh_core_web_sm.*--parser ltp or --parser none",
        ),
    ],
)
def test_missing_parser_error_has_installation_hint(
    missing, name, library, expected_hint, parser_directories, monkeypatch
):
    if missing == "library":
        monkeypatch.delitem(sys.modules, f"dist_textgraph.text.parsers.{name}", raising=False)
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=expected_hint) as error_info:
        load_parser(
            name, str(parser_directories[name]) if missing == "library" else "nobody/nothing"
        )
    assert (f'pip install "dist-textgraph[{name}]"' in str(error_info.value)) == (
        missing == "library"
    )
