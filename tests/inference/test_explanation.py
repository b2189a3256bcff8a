import json
import re

import pyarrow as pa
import pytest

from dist_textgraph.inference.explanation import MAX_CHARACTERS, explain_prediction
from dist_textgraph.pipeline.predict import load_predictor
from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    generate_headlines,
    generate_labeled_tickets,
    train_test_model,
    write_parquet,
)


def test_explain_ranks_words_by_effect_of_deletion(cli, auto_run):
    text = "Please, help: my INVOICE is overdue again. The invoice!"
    explanation = json.loads(cli("explain", auto_run, "--text", text, "--top", 2, "--json")[1])
    assert (explanation["predicted"], set(explanation["words"])) == (
        "billing",
        {"invoice", "overdue"},
    )
    texts = [text, re.sub("(?i)invoice|overdue", "", text), re.sub("help|again", "", text)]
    rows = load_predictor(str(auto_run), {}).predict(pa.record_batch({"id": texts, "text": texts}))
    original, without_top_words, without_other_words = rows["prob_billing"].to_pylist()
    assert explanation["confidence"] == pytest.approx(original, abs=1e-5)
    assert without_top_words < without_other_words - 0.2

    assert cli("explain", auto_run, "--text", text)[1].startswith("billing (")
    assert "No single word" in cli("explain", auto_run, "--text", "")[1]
    assert cli("explain", auto_run, "--text", "x" * (MAX_CHARACTERS + 1))[0] == 2


def test_explanation_segments_chinese_for_maskgcn(tmp_path):
    data = write_parquet(tmp_path / "data.parquet", generate_headlines(80))
    train_test_model(data, tmp_path / "run", SMALL_MASKGCN_OVERRIDES)
    explanation = explain_prediction(load_predictor(str(tmp_path / "run"), {}), "今天的足球比赛")
    assert set(explanation.words) == {"今天", "的", "足球比赛"}


def generate_long_text(word_count):
    words = [f"w{index}x" for index in range(word_count)]
    words[word_count // 3], words[-7], words[5] = "invoice", "overdue", "help"
    return " ".join(words)


def test_candidate_selection_finds_the_top_words_of_an_exhaustive_search(auto_run):
    predictor = load_predictor(str(auto_run), {})
    tickets = [row["text"] for row in generate_labeled_tickets(12, seed=3)]
    text = " ".join([*tickets[:6], generate_long_text(600), *tickets[6:]])
    actual = explain_prediction(predictor, text).select_top_words(10)
    expected = explain_prediction(predictor, text, word_count=10_000).select_top_words(10)
    assert actual.words == pytest.approx(expected.words, abs=1e-4)


def test_explanation_cost_is_linear_in_text_length(auto_run, monkeypatch):
    predictor, character_counts = load_predictor(str(auto_run), {}), []
    compute_logits = predictor.compute_logits

    def count_and_compute_logits(documents):
        character_counts.append(sum(map(len, documents["text"].to_pylist())))
        return compute_logits(documents)

    monkeypatch.setattr(predictor, "compute_logits", count_and_compute_logits)
    text = generate_long_text(5000)
    assert {"invoice", "overdue"} <= set(explain_prediction(predictor, text).words)
    assert sum(character_counts) < 250 * len(text)
    assert max(character_counts) < 2**22
