"""Counts of the sliding windows that contain each word and each pair, without listing windows.

A window is identified by its start position. Each token is the first occurrence of its word in one
contiguous span of windows. A word's count is the total length of its tokens' spans, and a pair's
count is the total overlap of their spans, so a window counts once even if a word repeats in it.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from dist_textgraph.kernels.cpu.jit import jit_serial

PairCounts = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int64]]
"""The offsets, columns and counts of a CSR matrix."""


class WindowSpans(NamedTuple):
    """Token i is its word's first occurrence in windows i - earliest[i] to i - latest[i].

    A span never crosses a document boundary, so the spans of several shards can be concatenated.
    """

    words: NDArray[np.int32]
    earliest: NDArray[np.uint8]
    latest: NDArray[np.uint8]


@jit_serial
def find_window_spans(
    words: NDArray[np.int32], offsets: NDArray[np.int64], word_count: int, window_size: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.int64]]:
    """Return each token's `earliest` and `latest`, and each word's window count."""
    earliest, latest = np.empty(len(words), np.uint8), np.empty(len(words), np.uint8)
    previous_positions = np.full(word_count, -1, np.int64)
    window_counts = np.zeros(word_count, np.int64)
    for document in range(len(offsets) - 1):
        start, stop = offsets[document], offsets[document + 1]
        final_window = max(start, stop - window_size)
        for position in range(start, stop):
            word = words[position]
            first = max(start, previous_positions[word] + 1, position - window_size + 1)
            last = min(position, final_window)
            earliest[position], latest[position] = position - first, position - last
            window_counts[word] += max(0, last - first + 1)
            previous_positions[word] = position
    return earliest, latest, window_counts


@jit_serial
def count_pairs(
    spans: WindowSpans,
    first_word: int,
    end_word: int,
    word_count: int,
    window_size: int,
    previous: PairCounts,
) -> PairCounts:
    """Return `previous` plus rows [first_word, end_word) of the pair counts of `spans`.

    Columns are sorted, and the diagonal is included.
    """
    words, earliest, latest = spans
    starts, positions = _group_positions_by_word(words, first_word, end_word)
    previous_offsets, previous_columns, previous_counts = previous
    max_row_lengths = np.diff(previous_offsets) + np.diff(starts) * (2 * window_size - 1)
    capacity = np.minimum(max_row_lengths, word_count).sum()  # unwritten pages use no memory
    offsets = np.zeros(end_word - first_word + 1, np.int64)
    columns, counts = np.empty(capacity, np.int32), np.empty(capacity, np.int64)

    totals = np.zeros(word_count, np.int64)
    nonzero_bitmap = np.zeros((word_count + 63) // 64, np.int64)
    entry_count = 0
    for row in range(end_word - first_word):
        for entry in range(previous_offsets[row], previous_offsets[row + 1]):
            column = previous_columns[entry]
            totals[column] = previous_counts[entry]
            nonzero_bitmap[column >> 6] |= 1 << (column & 63)
        for position in positions[starts[row] : starts[row + 1]]:
            first, last = position - earliest[position], position - latest[position]
            context = slice(first, last + window_size)
            neighbors, to_first, to_last = words[context], earliest[context], latest[context]
            for step in range(len(neighbors)):  # the offset from window `first`
                overlap_end = min(last - first, step - to_last[step])
                overlap = overlap_end - max(0, step - to_first[step]) + 1
                column = np.uint32(neighbors[step])  # unsigned indices skip numba's sign check
                totals[column] += max(overlap, 0)
                nonzero_bitmap[np.uint32(column >> 6)] |= np.int64(overlap > 0) << (column & 63)
        for block in range(len(nonzero_bitmap)):
            bits, nonzero_bitmap[block] = nonzero_bitmap[block], 0
            while bits:
                column, slot = np.uint32(block * 64 + trailing_zeros(bits)), np.uint64(entry_count)
                columns[slot], counts[slot], totals[column] = column, totals[column], 0
                entry_count += 1
                bits &= bits - 1
        offsets[row + 1] = entry_count
    return offsets, columns[:entry_count], counts[:entry_count]


@jit_serial
def _group_positions_by_word(
    words: NDArray[np.int32], first_word: int, end_word: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Counting-sort the positions of words [first_word, end_word); return offsets and positions."""
    matches = np.empty(len(words) + 1, np.int64)
    match_count = 0
    for position, word in enumerate(words):
        matches[match_count] = position
        match_count += (word >= first_word) & (word < end_word)
    starts = np.zeros(end_word - first_word + 2, np.int64)
    for position in matches[:match_count]:
        starts[words[position] - first_word + 2] += 1
    starts = np.cumsum(starts)
    positions = np.empty(match_count, np.int64)
    for position in matches[:match_count]:
        slot = words[position] - first_word + 1
        positions[starts[slot]] = position
        starts[slot] += 1
    return starts[:-1], positions
