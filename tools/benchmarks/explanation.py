"""Whether the words that `explain` reports are the ones that a prediction depends on."""

import random
from statistics import mean

import pyarrow as pa

from dist_textgraph.inference.explanation import explain_prediction
from dist_textgraph.pipeline.predict import load_predictor
from dist_textgraph.text.analyzers import split_verbatim
from tools.benchmarks.context import BenchmarkContext
from tools.benchmarks.runs import train_default_model
from tools.benchmarks.tables import print_header, print_row

DOCUMENT_COUNT, DELETED_WORD_COUNT = 200, 3


def measure_word_deletion(benchmark: BenchmarkContext) -> None:
    """Report the predicted class's mean probability before and after deleting words."""
    print_header("Corpus", "Original", "Without explain's words", "Without random words")
    for name in ("r8", "mr"):
        run_directory, texts = train_default_model(benchmark, name)
        predictor, rng, probabilities = load_predictor(run_directory, {}), random.Random(0), []
        for text in texts[:DOCUMENT_COUNT]:
            explanation = explain_prediction(predictor, text)
            top_words = list(explanation.select_top_words(DELETED_WORD_COUNT).words)
            random_words = rng.sample(sorted(explanation.words), len(top_words))
            variants = [_delete_words(text, words) for words in ([], top_words, random_words)]
            predictions = predictor.predict(pa.record_batch({"id": variants, "text": variants}))
            probabilities.append(predictions[f"prob_{explanation.predicted}"].to_pylist())
        print_row(name, *map(mean, zip(*probabilities, strict=True)))


def _delete_words(text: str, words: list[str]) -> str:
    return "".join(segment for segment in split_verbatim(text) if segment.lower() not in words)
