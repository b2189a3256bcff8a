"""The words that are most typical of each predicted class (Monroe, Colaresi and Quinn, 2008).

With a the number of a class's documents that have a word and b that of all other documents, each
smoothed by 1/2, the score is the z-score of the log-odds ratio:

    z = (log(a / sum(a)) - log(b / sum(b))) / sqrt(1 / a + 1 / b)
"""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.graph.stored_graph import StoredGraph

WORDS_PER_CLASS = 10
MAX_CANDIDATE_COUNT = 20_000


def find_top_words(
    graph: StoredGraph, y_pred: NDArray[np.int64], class_count: int
) -> list[list[str]]:
    """Return the words for each class. In `y_pred`, `class_count` stands for any other class."""
    has_words = graph.word_count > 0
    vocabulary = graph.read_word_vocabulary() if has_words else graph.read_term_vocabulary()
    tokens = vocabulary["token"][:MAX_CANDIDATE_COUNT]
    document_counts = np.zeros((class_count + 1, len(tokens)), np.int64)
    for chunk in DocumentRange.from_graph(graph).split_evenly():
        matrix = chunk.read_word_weights() if has_words else chunk.read_term_counts()
        rows, token_ids = matrix[:, : len(tokens)].nonzero()
        np.add.at(document_counts, (y_pred[chunk.start + rows], token_ids), 1)

    in_class = document_counts + 0.5
    out_of_class = in_class.sum(axis=0) - in_class
    log_odds = _compute_log_frequencies(in_class) - _compute_log_frequencies(out_of_class)
    z_scores = log_odds / np.sqrt(1 / in_class + 1 / out_of_class)
    is_word = np.asarray(pc.match_substring_regex(tokens, r"[\p{L}\p{So}]"))  # or an emoji
    z_scores = np.where(is_word & (document_counts > 0), z_scores, 0)[:class_count]
    top_ids = np.argsort(-z_scores, axis=1, kind="stable")[:, :WORDS_PER_CLASS]
    return [
        tokens.take(token_ids[class_scores[token_ids] > 0]).to_pylist()
        for class_scores, token_ids in zip(z_scores, top_ids, strict=True)
    ]


def _compute_log_frequencies(counts: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.log(counts / counts.sum(axis=1, keepdims=True))
