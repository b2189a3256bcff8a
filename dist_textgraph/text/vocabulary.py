"""Token frequency tables, and the selection of vocabularies from them.

A frequency table has the columns `token`, `count` (occurrences) and `documents` (the number of
documents that contain the token).
"""

import logging
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_textgraph.config.text import TextSettings
from dist_textgraph.kernels.cpu.token_counts import count_token_frequencies
from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.tokenizer import Tokenizer

PAPER_MIN_COUNT, SHORT_DOCUMENT_MIN_COUNT = 5, 2
MERGE_ROW_THRESHOLD = 2_000_000

log = logging.getLogger(__name__)


def count_frequencies(tokens: TokenizedDocuments) -> pa.RecordBatch:
    """Return the frequency table of `tokens`."""
    # Arrow's buffers are read-only, for which numba would compile a second specialization.
    counts, document_counts = count_token_frequencies(
        tokens.ids.copy(), tokens.offsets.copy(), len(tokens.vocabulary)
    )
    return pa.record_batch(
        {"token": tokens.vocabulary, "count": counts, "documents": document_counts}
    )


def merge_frequencies(tables: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """Sum frequency tables by token, merging incrementally to bound memory use."""
    pending_tables: list[pa.RecordBatch] = []
    unmerged_row_count = 0
    for table in tables:
        pending_tables.append(table)
        unmerged_row_count += len(table)
        if unmerged_row_count > max(MERGE_ROW_THRESHOLD, len(pending_tables[0])):
            pending_tables, unmerged_row_count = [_sum_by_token(pending_tables)], 0
    return _sum_by_token(pending_tables)


def _sum_by_token(tables: list[pa.RecordBatch]) -> pa.RecordBatch:
    table = pa.concat_batches(tables)
    tokens = table["token"].dictionary_encode()
    sums = {name: np.zeros(len(tokens.dictionary), np.int64) for name in ("count", "documents")}
    for name, total in sums.items():
        np.add.at(total, tokens.indices.to_numpy(), table[name].to_numpy())
    return pa.record_batch({"token": tokens.dictionary, **sums})


def select_most_frequent(table: pa.RecordBatch, limit: int) -> pa.RecordBatch:
    """Return the first `limit` rows in canonical order: descending count, then ascending token.

    A token's id is its row index in this order, which does not depend on the sharding.
    """
    return table.sort_by([("count", "descending"), ("token", "ascending")])[:limit]


def filter_eligible_words(
    table: pa.RecordBatch, settings: TextSettings, tokenizer: Tokenizer, document_count: int
) -> pa.RecordBatch:
    """Drop stop words, and words that occur in over `settings.max_share` of the documents."""
    stop_words = tokenizer.list_stop_words(settings.stop_words)
    table = table.filter(pc.invert(pc.is_in(table["token"], stop_words)))
    return table.filter(table["documents"].to_numpy() <= settings.max_share * document_count)


def filter_eligible_names(
    table: pa.RecordBatch, settings: TextSettings, tokenizer: Tokenizer
) -> pa.RecordBatch:
    """Drop name words below `min_name_count` or, unless CJK, below `min_name_length`."""
    is_long_enough = pc.greater_equal(pc.utf8_length(table["token"]), settings.min_name_length)
    table = table.filter(pc.or_(is_long_enough, tokenizer.is_character_ngram(table["token"])))
    return table.filter(table["count"].to_numpy() >= settings.min_name_count)


def drop_rare_words(
    table: pa.RecordBatch, min_count: int | None, default_min_count: int
) -> pa.RecordBatch:
    """Drop the words of a canonically ordered `table` that occur fewer than `min_count` times.

    If `min_count` is None, it is the largest value up to `default_min_count` that keeps at least
    half of all occurrences.
    """
    counts = table["count"].to_numpy()
    if min_count is None:
        min_count = default_min_count
        while counts[counts >= min_count].sum() < counts.sum() / 2:
            min_count -= 1
        if min_count < default_min_count:
            log.info("Most words in the corpus are rare, so text.min_count is %d", min_count)
    return table[: np.count_nonzero(counts >= min_count)]
