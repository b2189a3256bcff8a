import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, kstest

from dist_textgraph.kernels.random import generate_uniform, make_key, permute_indices


@given(st.integers(0, 2**32 - 1), st.integers(1, 3000))
def test_permute_indices_is_a_permutation(key, size):
    assert sorted(permute_indices(key, np.arange(size), size)) == list(range(size))


def test_permute_indices_maps_an_index_uniformly():
    images = [permute_indices(make_key(seed), np.array([3]), 20)[0] for seed in range(4000)]
    assert chisquare(np.bincount(images, minlength=20)).pvalue > 0.001


def test_generate_uniform_is_uniform_and_keyed_by_node():
    values = generate_uniform(1, np.arange(300), 50, 2.0)
    assert kstest(values.ravel(), "uniform", args=(-2, 4)).pvalue > 0.001
    actual = generate_uniform(1, np.array([299, 4]), 50, 2.0)
    np.testing.assert_array_equal(actual, values[[299, 4]])
