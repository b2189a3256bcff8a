"""Models learn classes that differ only by one token, in any script."""

import json
import random

import pytest

from dist_textgraph import TextGraphClassifier
from tests.support.corpora import SMALL_MASKGCN_OVERRIDES

ENGLISH = "the team said that our order came on monday".split()
SCRIPTS = {
    "thai": ("อร่อย แพง สะอาด", "วันนี้ เรา ได้ ไป ที่ ร้าน แล้ว และ".split(), ""),
    "kana": ("おいしい たかい きれい", "きょう は とても その また あした です".split(), ""),
    "emoji": ("😀 😡 🇹🇭", ENGLISH, " "),
    "symbols": ("C C++ C# :-) :-( 7", ENGLISH, " "),
}


def generate_documents(script, seed):
    keywords, filler, separator = SCRIPTS[script]
    generator, labels, texts = random.Random(seed), 60 * keywords.split(), []
    for keyword in labels:
        words = generator.choices(filler, k=6)
        words.insert(generator.randrange(6), keyword)
        texts.append(separator.join(words))
    return texts, labels


@pytest.mark.parametrize(
    ("model_name", "script"),
    [
        *(("auto", script) for script in SCRIPTS),
        *(("textgcn", script) for script in ("thai", "kana", "emoji")),
        ("maskgcn", "thai"),
    ],
)
def test_model_classifies_by_keyword(model_name, script):
    settings = SMALL_MASKGCN_OVERRIDES if model_name == "maskgcn" else {}
    classifier = TextGraphClassifier(model_name, settings=settings)
    classifier.fit(*generate_documents(script, seed=0))
    assert classifier.score(*generate_documents(script, seed=1)) > 0.9


@pytest.mark.parametrize("script", ["thai", "emoji", "symbols"])
def test_explanation_ranks_keyword_first(cli, tmp_path, script):
    TextGraphClassifier("linear").fit(*generate_documents(script, seed=0)).save(tmp_path / "run")
    texts, labels = generate_documents(script, seed=1)
    _, stdout, _ = cli("explain", tmp_path / "run", "--text", texts[1], "--json")
    assert next(iter(json.loads(stdout)["words"])) == labels[1].lower()
