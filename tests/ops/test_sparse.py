import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, random_array

from dist_textgraph.ops.sparse import SparseMatrix


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("shape", [(50, 50), (7, 130), (130, 7), (1, 1), (0, 5), (5, 0)])
@pytest.mark.parametrize("width", [1, 8, 13, 23, 32, 52, 200])
def test_product_and_gradient_equal_dense_torch(shape, width):
    torch.manual_seed(0)
    matrix = random_array(shape, density=0.2, format="csr", dtype=np.float32, rng=0)
    dense = torch.randn(shape[1], width, requires_grad=True)
    output_gradient = torch.randn(shape[0], width)

    actual, expected = SparseMatrix(matrix) @ dense, torch.from_numpy(matrix.toarray()) @ dense

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, dense, output_gradient) for output in (actual, expected))
    )


@pytest.mark.usefixtures("kernels")
def test_product_accepts_unsorted_repeated_columns_and_strided_operand():
    matrix = csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    dense = torch.arange(6.0).reshape(2, 3).T
    assert (SparseMatrix(matrix) @ dense).tolist() == [[8, 26]]


def test_product_rejects_mismatched_operand():
    with pytest.raises(ValueError, match="cannot multiply"):
        SparseMatrix(csr_array((3, 4))) @ torch.ones(3, 8)
