"""Comparisons of a kernel back end with the reference, shared by the interpreter and GPU tests."""

import numpy as np
import torch
from scipy.sparse import csr_array

from dist_textgraph.kernels.backend import AdamState, KeyedDropout
from dist_textgraph.kernels.reference.backend import ReferenceBackend

REFERENCE = ReferenceBackend()


def assert_relative_error(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert torch.dist(actual, expected) <= tolerance * expected.norm()


def create_skewed_matrix(row_count, column_count, edge_count):
    """Return a matrix with Zipfian rows and columns, and unsorted, repeated column indices."""
    generator = np.random.default_rng(0)
    rows, columns = (
        ((count + 1) ** generator.random(edge_count) - 1).astype(np.int32)
        for count in (row_count, column_count)
    )
    offsets = np.r_[0, np.bincount(rows, minlength=row_count).cumsum()]
    weights = generator.standard_normal(edge_count, np.float32)
    return csr_array((weights, columns, offsets), (row_count, column_count))


def create_random_tensor(device, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(device)


def check_product(prepare_product, device, matrix, width, tolerance, scale=1):
    dense = create_random_tensor(device, width, matrix.shape[1]).T
    actual = prepare_product(matrix, device)(dense * scale) / scale
    assert_relative_error(actual, REFERENCE.prepare_product(matrix, device)(dense), tolerance)


def check_dropout_mask(backend, device, row_count, width, dropout_rate):
    nodes, key = torch.arange(row_count, device=device) * 700_000_001, 2**32 - 1
    expected = REFERENCE.create_dropout_mask(KeyedDropout(key, nodes, dropout_rate), width, 1.25)
    for typed_key in (key, torch.tensor([0, key], device=device)[1]):
        dropout = KeyedDropout(typed_key, nodes, dropout_rate)
        assert torch.equal(backend.create_dropout_mask(dropout, width, 1.25), expected)


def check_projection(backend, device, row_count, width, output_width, dropout_rate):
    inputs = (
        create_random_tensor(device, row_count, width),
        create_random_tensor(device, output_width, width).T,
        KeyedDropout(9, torch.arange(row_count, device=device) * 7, dropout_rate),
    )
    gradient = create_random_tensor(device, row_count, output_width)
    results = [
        (each.compute_projection(*inputs), *each.backpropagate_projection(*inputs, gradient))
        for each in (backend, REFERENCE)
    ]
    for actual, expected in zip(*results, strict=True):
        assert_relative_error(actual, expected, 1e-5)


def check_adam(backend, device, row_count, width):
    """Alternate full and padded steps, from step counts of 0 to 100,000."""
    steps = (100_001 ** torch.linspace(0, 1, row_count, dtype=torch.float64)).floor().to(device) - 1
    padded_rows = torch.arange(row_count, device=device).flip(0)
    padded_rows[::3] = -1
    learning_rate, states = torch.tensor(0.01, device=device), []
    for each in (backend, REFERENCE):
        zeros = (torch.zeros(row_count, width, device=device) for _ in range(3))
        states.append(state := AdamState(*zeros, steps.clone()))
        for step in range(2):
            gradient = create_random_tensor(device, row_count, width).roll(step) * 1e-7**step
            each.apply_adam(state, gradient, padded_rows, learning_rate)
            each.apply_adam(state, gradient, None, 0.02)
    torch.testing.assert_close(*states, rtol=2e-5, atol=1e-7)
