"""The compiled Triton kernels at realistic sizes. tests/kernels/triton has the edge cases."""

import pytest
import torch

from dist_textgraph.kernels.selection import get_backend
from dist_textgraph.ops.adam import Adam
from dist_textgraph.ops.projection import project_activations
from dist_textgraph.ops.sparse import SparseMatrix
from tests.support import kernel_checks

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

DEVICE = torch.device("cuda")


@pytest.fixture(scope="module")
def backend():
    backend = get_backend(DEVICE)
    assert backend.name == "triton"
    return backend


@pytest.fixture(scope="module")
def matrix():
    matrix = kernel_checks.create_skewed_matrix(70_001, 80_003, 3_000_000)
    matrix.sum_duplicates()
    return matrix


@pytest.mark.parametrize("width", [2, 23, 200, 768])
def test_triton_float32_product_equals_reference(backend, matrix, width):
    kernel_checks.check_product(backend.prepare_product, DEVICE, matrix, width, 1e-5)


@pytest.mark.parametrize(("width", "scale"), [(2, 1), (23, 1), (200, 1), (200, 1e-12), (300, 1)])
def test_triton_mixed_precision_product_equals_reference(backend, matrix, width, scale):
    prepare_product = backend.prepare_mixed_precision_product
    kernel_checks.check_product(prepare_product, DEVICE, matrix, width, 5e-3, scale)


def test_triton_dropout_mask_equals_reference(backend):
    kernel_checks.check_dropout_mask(backend, DEVICE, 129, 20_001, 0.2)


@pytest.mark.parametrize(
    ("width", "output_width", "dropout_rate"), [(200, 23, 0.5), (200, 64, 0.5), (77, 2, 0)]
)
def test_triton_projection_equals_reference(backend, width, output_width, dropout_rate):
    kernel_checks.check_projection(backend, DEVICE, 50_001, width, output_width, dropout_rate)


@pytest.mark.parametrize("width", [23, 200, 768])
def test_triton_adam_equals_reference(backend, width):
    kernel_checks.check_adam(backend, DEVICE, 20_001, width)


@pytest.mark.usefixtures("backend")
def test_triton_step_in_cuda_graph_reads_new_key_and_learning_rate():
    matrix = SparseMatrix(kernel_checks.create_skewed_matrix(500, 500, 9000), DEVICE)
    nodes, weight = torch.arange(500, device=DEVICE), torch.eye(20, device=DEVICE)
    key, learning_rate = nodes.new_zeros(()), weight.new_zeros(())
    actual, expected = (Adam(weight.repeat(25, 1) + 1, learning_rate) for _ in range(2))

    def run_step(adam):
        adam.step(matrix.multiply(project_activations(adam.weight, weight, nodes, 0.5, key)))

    run_step(actual)
    run_step(expected)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run_step(actual)
    for step in (1, 2):
        key.fill_(step)
        learning_rate.fill_(0.01 * step)
        graph.replay()
        run_step(expected)
    kernel_checks.assert_relative_error(actual.weight, expected.weight, 1e-5)
