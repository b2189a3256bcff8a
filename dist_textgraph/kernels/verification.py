"""A check of every kernel of a back end against the reference back end, on a small input."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels.backend import AdamState, KernelBackend, KeyedDropout
from dist_textgraph.kernels.reference.backend import ReferenceBackend

FLOAT32_TOLERANCE, MIXED_PRECISION_TOLERANCE = 1e-4, 1e-2
NODE_COUNT = 150


class LayerShape(NamedTuple):
    """Triton compiles a separate kernel for each of these values. The defaults are the GCN's."""

    hidden_width: int = 200
    output_width: int = 20
    dropout_rate: float = 0.5


class KernelMismatchError(Exception):
    """A kernel's result differs from that of the reference back end."""


def verify_backend(backend: KernelBackend, device: torch.device, shape: LayerShape) -> None:
    """Raise `KernelMismatchError` for the first kernel that differs from the reference."""
    is_fused = shape.output_width <= backend.max_fused_output_width
    actual_results = _run_kernels(backend, device, shape, is_fused)
    expected_results = _run_kernels(ReferenceBackend(), torch.device("cpu"), shape, is_fused)
    for (name, actual, tolerance), (_, expected, _) in zip(
        actual_results, expected_results, strict=True
    ):
        check_result(name, actual.cpu(), expected, tolerance)


def check_result(name: str, actual: Tensor, expected: Tensor, tolerance: float) -> None:
    """Raise `KernelMismatchError` unless |actual - expected| <= tolerance * |expected|."""
    error, norm = torch.dist(actual, expected), expected.norm()
    if not error <= tolerance * norm:
        raise KernelMismatchError(
            f"the {name} has a relative error of {error / norm:.2g}, above {tolerance:g}"
        )


def _run_kernels(
    backend: KernelBackend, device: torch.device, shape: LayerShape, is_fused: bool
) -> Iterator[tuple[str, Tensor, float]]:
    """Yield each kernel's name, result and tolerance, for inputs that are always the same."""
    generator = np.random.default_rng(0)

    def create_input(*size: int) -> Tensor:
        return torch.from_numpy(generator.standard_normal(size, np.float32)).to(device)

    # As in a word graph, the first row is full and the density decreases with the row index.
    densities = (1 + np.arange(NODE_COUNT)[:, None]) ** -0.9
    is_edge = generator.random((NODE_COUNT, NODE_COUNT)) < densities
    matrix = csr_array(is_edge.astype(np.float32))
    product = backend.prepare_product(matrix, device)
    mixed_product = backend.prepare_mixed_precision_product(matrix, device)
    nodes = torch.from_numpy(generator.permutation(NODE_COUNT)).to(device)
    hidden = create_input(NODE_COUNT, shape.hidden_width)
    output_gradient = create_input(NODE_COUNT, shape.output_width)
    for operand in (hidden, output_gradient):
        yield "sparse product", product(operand), FLOAT32_TOLERANCE
        yield "mixed-precision product", mixed_product(operand), MIXED_PRECISION_TOLERANCE
        weight, mean, square = (torch.zeros_like(operand) for _ in range(3))
        state = AdamState(weight, mean, square, operand.new_zeros(NODE_COUNT, dtype=torch.float64))
        backend.apply_adam(state, operand, None, 0.02)
        backend.apply_adam(state, operand, torch.where(nodes % 3 > 0, nodes, -1), 0.02)
        for tensor in state:
            yield "Adam step", tensor, FLOAT32_TOLERANCE

    dropout = KeyedDropout(2**32 - 1, nodes, shape.dropout_rate)
    yield "dropout mask", backend.create_dropout_mask(dropout, shape.hidden_width, 2), 0
    if is_fused:
        weight = create_input(shape.hidden_width, shape.output_width)
        for variant in (dropout, dropout._replace(rate=0)):
            yield (
                "projection",
                backend.compute_projection(hidden, weight, variant),
                FLOAT32_TOLERANCE,
            )
        for gradient in backend.backpropagate_projection(hidden, weight, dropout, output_gradient):
            yield "projection's gradient", gradient, FLOAT32_TOLERANCE
