import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.corpus.splits import compute_holdout_mask

CLASS_COUNT = 6
FRACTION = 0.2

class_index_lists = st.lists(st.integers(0, CLASS_COUNT - 1), max_size=200)


def compute_mask(class_indices, text_hashes=None, key=1):
    text_hashes = np.zeros(len(class_indices)) if text_hashes is None else text_hashes
    arrays = np.array(class_indices, np.int64), np.array(text_hashes, np.uint64)
    return compute_holdout_mask(*arrays, FRACTION, key)


@given(class_index_lists)
def test_holdout_is_stratified(class_indices):
    holdout_mask = compute_mask(class_indices)
    for class_index in set(class_indices):
        class_mask = holdout_mask[np.equal(class_indices, class_index)]
        assert abs(class_mask.sum() - FRACTION * len(class_mask)) <= 1
        assert not class_mask.all()


@given(class_index_lists)
def test_distinct_hashes_do_not_affect_holdout(class_indices):
    text_hashes = 1 + np.random.default_rng(0).permutation(len(class_indices))
    assert compute_mask(class_indices, text_hashes).tolist() == compute_mask(class_indices).tolist()


@given(st.lists(st.tuples(st.integers(0, CLASS_COUNT - 1), st.integers(1, 30)), min_size=1))
def test_duplicates_share_a_side_and_every_class_keeps_a_row(rows):
    class_indices, text_hashes = np.array(rows).T
    holdout_mask = compute_mask(class_indices, text_hashes)
    assert set(text_hashes[holdout_mask]).isdisjoint(text_hashes[~holdout_mask])
    assert set(class_indices[~holdout_mask]) == set(class_indices)


def test_repeated_corpus_has_holdout_of_original():
    class_indices, text_hashes = np.arange(30) % CLASS_COUNT, np.arange(1, 31)
    actual = compute_mask(np.tile(class_indices, 4), np.tile(text_hashes, 4))
    assert actual.tolist() == 4 * compute_mask(class_indices).tolist()


def test_dominant_text_is_never_held_out():
    text_hashes = np.r_[np.ones(100), np.arange(2, 22)]
    for key in range(30):
        holdout_mask = compute_mask(np.zeros(120), text_hashes, key)
        assert (holdout_mask[:100].sum(), holdout_mask[100:].sum()) == (0, 4)


def test_different_keys_give_independent_holdouts():
    class_indices = np.arange(600) % CLASS_COUNT
    first_mask, second_mask = (compute_mask(class_indices, key=key) for key in (100, 200))
    assert 10 < (first_mask & second_mask).sum() < 40
