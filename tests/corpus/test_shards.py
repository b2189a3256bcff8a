from itertools import pairwise

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.corpus.shards import ROW_OVERHEAD_BYTES, rebatch_by_size


@given(st.lists(st.text(max_size=80), max_size=40), st.sets(st.integers(1, 39)))
def test_rebatch_matches_greedy_packing_for_any_input_batching(texts, boundaries):
    target_bytes = 300
    expected, pending_texts = [], []
    for text in texts:
        pending_texts.append(text)
        if sum(len(item.encode()) + ROW_OVERHEAD_BYTES for item in pending_texts) >= target_bytes:
            expected.append(pending_texts)
            pending_texts = []
    if pending_texts:
        expected.append(pending_texts)

    batches = [
        pa.record_batch({"text": pa.array(texts[start:stop], pa.string())})
        for start, stop in pairwise([0, *sorted(boundaries), 40])
    ]
    actual = [batch["text"].to_pylist() for batch in rebatch_by_size(batches, target_bytes)]
    assert actual == expected
