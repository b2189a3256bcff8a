"""Finds the words that drove a prediction by deleting each in turn, which works for every model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import torch

from dist_textgraph.errors import InputError
from dist_textgraph.inference.predictor import Predictor
from dist_textgraph.utils.unicode import replace_surrogates

MAX_CHARACTERS = 50_000
CHARACTERS_PER_BATCH = 2**21
CANDIDATE_COUNT = 200
"""The number of words that are deleted from the whole document, unless more are requested."""
WINDOW_CHARACTERS = 200
MIN_LOG_ODDS_DECREASE = 1e-4


@dataclass(frozen=True)
class Explanation:
    predicted: str
    confidence: float
    words: dict[str, float]
    """How much deleting each word lowers the predicted class's log-odds, in descending order."""

    def select_top_words(self, count: int) -> "Explanation":
        """Keep at most `count` words, of those that support the prediction."""
        supporting = [pair for pair in self.words.items() if pair[1] > MIN_LOG_ODDS_DECREASE]
        return replace(self, words=dict(supporting[:count]))


class _Span(NamedTuple):
    column: str
    offset: int
    text: str
    word: str | None
    """The normalized text, or None if the span is not a word."""


def explain_prediction(
    predictor: Predictor, text: str, name: str = "", word_count: int = 0
) -> Explanation:
    """Score each word, or the most promising max(`word_count`, `CANDIDATE_COUNT`) words.

    Scoring a word costs one prediction of the whole document, so limiting the candidates keeps the
    time linear in the document's length.
    """
    if (character_count := len(text) + len(name)) > MAX_CHARACTERS:
        raise InputError(
            f"a text to explain may have at most {MAX_CHARACTERS:,} characters, "
            f"got {character_count:,}"
        )
    columns = {"name": name, "text": text} if name else {"text": text}
    spans = [span for pair in columns.items() for span in _split_spans(predictor, *pair)]
    scorer = _DeletionScorer(predictor, list(columns), spans)
    words, candidate_count = _list_words(spans), max(word_count, CANDIDATE_COUNT)
    if len(words) > candidate_count:
        words = _rank_words_in_windows(scorer, spans)[:candidate_count]
    log_odds = scorer.compute_log_odds((spans, word) for word in words)
    decreases = zip(words, (scorer.document_log_odds - log_odds).tolist(), strict=True)
    return Explanation(
        predicted=predictor.classes[scorer.class_index],
        confidence=scorer.document_log_odds.sigmoid().item(),
        words=dict(sorted(decreases, key=lambda pair: -pair[1])),
    )


_Variant = tuple[Sequence[_Span], str | None]
"""The spans of a document, and the word to delete from them."""


class _DeletionScorer:
    """Scores variants of a document by the log-odds of the class predicted for the original."""

    def __init__(self, predictor: Predictor, columns: list[str], spans: Sequence[_Span]) -> None:
        self.predictor, self.columns = predictor, columns
        logits = self._compute_logits([(spans, None)])
        self.class_index = int(logits.argmax())
        self.document_log_odds = self._to_log_odds(logits)[0]

    def compute_log_odds(self, variants: Iterable[_Variant]) -> torch.Tensor:
        return self._to_log_odds(self._compute_logits(variants))

    def _to_log_odds(self, logits: torch.Tensor) -> torch.Tensor:
        other_logits = logits.index_fill(1, torch.tensor(self.class_index), -torch.inf)
        return logits[:, self.class_index] - other_logits.logsumexp(dim=1)

    def _compute_logits(self, variants: Iterable[_Variant]) -> torch.Tensor:
        logits = [self.predictor.compute_logits(batch) for batch in self._iter_batches(variants)]
        return torch.cat([torch.empty(0, len(self.predictor.classes)), *logits]).double()

    def _iter_batches(self, variants: Iterable[_Variant]) -> Iterator[pa.RecordBatch]:
        rows, character_count = [], 0
        for spans, deleted_word in variants:
            rows.append({name: _join_spans(spans, name, deleted_word) for name in self.columns})
            character_count += sum(map(len, rows[-1].values()))
            if character_count >= CHARACTERS_PER_BATCH:
                yield pa.RecordBatch.from_pylist(rows)
                rows, character_count = [], 0
        if rows:
            yield pa.RecordBatch.from_pylist(rows)


def _split_spans(predictor: Predictor, column: str, text: str) -> Iterator[_Span]:
    tokenizer = predictor.tokenizer
    pieces, offset = list(tokenizer.split_verbatim(replace_surrogates(text))), 0
    normalized_pieces = tokenizer.normalize(pa.array(pieces, pa.string())).to_pylist()
    for piece, word in zip(pieces, normalized_pieces, strict=True):
        yield _Span(column, offset, piece, word if tokenizer.is_word(word) else None)
        offset += len(piece)


def _join_spans(spans: Sequence[_Span], column: str, deleted_word: str | None) -> str:
    return "".join(
        " " if word and word == deleted_word else text
        for span_column, _, text, word in spans
        if span_column == column
    )


def _list_words(spans: Sequence[_Span]) -> list[str]:
    return list(dict.fromkeys(span.word for span in spans if span.word))


def _rank_words_in_windows(scorer: _DeletionScorer, spans: Sequence[_Span]) -> list[str]:
    """Rank the words by the summed effect of deleting them from short windows of the document."""
    spans = _drop_ignored_suffix(scorer, spans)
    groups = groupby(spans, lambda span: (span.column, span.offset // WINDOW_CHARACTERS))
    windows = [list(window) for _, window in groups]
    variants = [(window, word) for window in windows for word in (None, *_list_words(window))]
    decreases: dict[str, float] = defaultdict(float)
    window_log_odds = 0.0
    all_log_odds = scorer.compute_log_odds(variants).tolist()
    for (_, word), log_odds in zip(variants, all_log_odds, strict=True):
        if word is None:
            window_log_odds = log_odds
        else:
            decreases[word] += window_log_odds - log_odds
    return sorted(decreases, key=lambda word: -decreases[word])


def _drop_ignored_suffix(scorer: _DeletionScorer, spans: Sequence[_Span]) -> Sequence[_Span]:
    """Halve `spans` while the prediction is unchanged, as it is if the model truncates its text."""
    while len(spans) > 1:
        prefix = spans[: len(spans) // 2]
        change = scorer.compute_log_odds([(prefix, None)]) - scorer.document_log_odds
        if change.abs() > MIN_LOG_ODDS_DECREASE:
            break
        spans = prefix
    return spans
