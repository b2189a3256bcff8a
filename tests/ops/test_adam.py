import pytest
import torch

from dist_textgraph.ops.adam import Adam


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("learning_rate", [0.02, torch.tensor(0.02)], ids=["float", "tensor"])
def test_adam_matches_torch_with_per_row_step_counts(learning_rate):
    torch.manual_seed(0)
    weight = torch.randn(6, 19)
    expected_rows = [row.clone().requires_grad_() for row in weight]
    adam, torch_adam = Adam(weight, learning_rate), torch.optim.Adam(expected_rows, lr=0.02)
    for step in range(20):
        rows = torch.randperm(6)[:3] if step % 2 else torch.arange(6)
        gradient = torch.randn(len(rows), 19) * 10.0 ** -(step % 9)
        adam.step(gradient, rows if step % 2 else None)
        torch_adam.zero_grad()
        for row, row_gradient in zip(rows, gradient, strict=True):
            expected_rows[row].grad = row_gradient
        torch_adam.step()
    torch.testing.assert_close(weight, torch.stack(expected_rows))


@pytest.mark.usefixtures("reference_kernels")
@pytest.mark.parametrize("rows", [[-1, 5, -1, 0], [-1, -1], [2, *[-1] * 150, 5]])
def test_adam_ignores_padding_rows(rows):
    torch.manual_seed(0)
    weight, rows = torch.randn(6, 19), torch.tensor(rows)
    actual, expected = Adam(weight.clone(), 0.02), Adam(weight, 0.02)
    for _ in range(2):
        gradient = torch.randn(len(rows), 19)
        actual.step(gradient, rows)
        expected.step(gradient[rows >= 0], rows[rows >= 0])
    torch.testing.assert_close((actual.weight, actual.state), (expected.weight, expected.state))
