"""Direct implementations of the graph's definitions, as oracles for the optimized code."""

import math
from collections import Counter
from itertools import permutations

import numpy as np


def count_windows(documents, window):
    """Return the window count, and how many windows contain each word and each ordered pair."""
    windows = [
        set(words[start : start + window])
        for words in documents
        if words
        for start in range(max(1, len(words) - window + 1))
    ]
    word_counts = Counter(word for window_words in windows for word in window_words)
    pair_counts = Counter(
        pair for window_words in windows for pair in permutations(window_words, 2)
    )
    return len(windows), word_counts, pair_counts


def build_raw_adjacency(documents, vocabulary, window):
    """Return dense A without self-loops: words in the order of `vocabulary`, then documents."""
    word_ids = {word: index for index, word in enumerate(vocabulary)}
    documents = [[word_ids[word] for word in words if word in word_ids] for words in documents]
    adjacency = np.zeros((len(word_ids) + len(documents),) * 2)
    for node, words in enumerate(documents, start=len(word_ids)):
        for word, count in Counter(words).items():
            document_frequency = sum(word in document for document in documents)
            adjacency[node, word] = adjacency[word, node] = count * math.log(
                len(documents) / document_frequency
            )
    if window:
        window_count, word_counts, pair_counts = count_windows(documents, window)
        for (a, b), count in pair_counts.items():
            adjacency[a, b] = max(
                0, math.log(count * window_count / (word_counts[a] * word_counts[b]))
            )
    return adjacency


def normalize_adjacency(adjacency):
    """Return D^-1/2 (A + I) D^-1/2."""
    adjacency = adjacency + np.eye(len(adjacency))
    scales = adjacency.sum(axis=1) ** -0.5
    return scales[:, None] * adjacency * scales
