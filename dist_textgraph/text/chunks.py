"""Operations on arrays of chunks. A chunk is a substring between whitespace."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

Analyzer = Callable[[pa.StringArray], pa.StringArray]
"""Rewrites each chunk, usually as space-separated tokens."""


def apply_where(
    chunks: pa.StringArray, mask: pa.BooleanArray, analyzer: Analyzer
) -> pa.StringArray:
    """Apply `analyzer` to the chunks that `mask` selects, and leave the others unchanged."""
    if not mask.true_count:
        return chunks
    return pc.replace_with_mask(chunks, mask, analyzer(chunks.filter(mask)))


def apply_to_non_ascii(chunks: pa.StringArray, transform: Callable[[str], str]) -> pa.StringArray:
    """Apply `transform` to each chunk that has a non-ASCII character."""
    return apply_where(chunks, pc.invert(pc.string_is_ascii(chunks)), vectorize(transform))


def vectorize(transform: Callable[[str], str]) -> Analyzer:
    """Convert a function of one string to an analyzer."""
    return lambda chunks: pa.array(map(transform, chunks.to_pylist()), pa.string())
