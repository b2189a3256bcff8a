import pytest
import torch

from dist_textgraph.ops.projection import project_activations


def extract_mask(nodes, width, dropout_rate, key):
    hidden = torch.ones(len(nodes), width)
    return project_activations(hidden, torch.eye(width), nodes, dropout_rate, key)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("dropout_rate", [0, 0.3, 0.5])
@pytest.mark.parametrize("shape", [(40, 200, 23), (1500, 16, 52), (0, 8, 52), (3, 5, 2), (0, 8, 2)])
def test_projection_and_gradients_equal_dense_torch(dropout_rate, shape):
    torch.manual_seed(0)
    row_count, width, class_count = shape
    hidden = torch.randn(row_count, width, requires_grad=True)
    weight = torch.randn(width, class_count, requires_grad=True)
    nodes, output_gradient = torch.arange(row_count) * 7, torch.randn(row_count, class_count)
    output_gradient[::2] = 0

    actual = project_activations(hidden, weight, nodes, dropout_rate, key=9)
    expected = (hidden.relu() * extract_mask(nodes, width, dropout_rate, key=9)) @ weight

    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-5)
    gradients = (
        torch.autograd.grad(output, (hidden, weight), output_gradient)
        for output in (actual, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dropout_rate", [0.1, 0.5])
def test_dropout_has_requested_rate_and_no_correlation(dropout_rate):
    mask, other_key_mask = (
        extract_mask(torch.arange(2000), 100, dropout_rate, key) for key in (1, 2)
    )
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - dropout_rate)])
    assert (mask == 0).float().mean() == pytest.approx(dropout_rate, abs=0.005)
    for other_mask in (mask.roll(1, 0), mask.roll(1, 1), other_key_mask):
        assert torch.corrcoef(torch.stack([mask, other_mask]).flatten(1))[0, 1].abs() < 0.01


def test_mask_depends_on_node_and_not_on_backend(request):
    nodes = torch.tensor([5, 2_000_000_000, 0, 77])
    expected = extract_mask(nodes, 64, 0.5, key=2**32 - 1)
    assert torch.equal(extract_mask(nodes[[3, 1]], 64, 0.5, key=2**32 - 1), expected[[3, 1]])
    request.getfixturevalue("reference_kernels")
    assert torch.equal(extract_mask(nodes, 64, 0.5, key=2**32 - 1), expected)


def test_projection_propagates_nan():
    hidden = torch.full((1, 16), torch.nan)
    assert project_activations(hidden, torch.ones(16, 2), torch.arange(1), 0, key=0).isnan().all()
