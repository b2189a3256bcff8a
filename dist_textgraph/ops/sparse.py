"""The differentiable product of a constant sparse matrix and a dense one."""

from functools import cached_property
from typing import Any, TypedDict

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels.backend import KernelBackend, LinearMap
from dist_textgraph.kernels.selection import get_backend, select_product


class ProductTiming(TypedDict):
    backend: str
    milliseconds: dict[str, float]
    """The duration of one product on each back end that was compared."""


class SparseMatrix:
    """A CSR matrix that multiplies float32 tensors on `device`.

    The first product transfers the matrix to the device, and cannot be captured in a CUDA graph.
    Products have float32 precision, which the Newton solver needs, unless `tune_product` is called.
    """

    def __init__(self, matrix: csr_array, device: torch.device | str = "cpu") -> None:
        self.matrix, self.device = matrix, torch.device(device)
        self._tuned_backend: KernelBackend | None = None

    def tune_product(self, width: int) -> ProductTiming:
        """Switch to the fastest correct product for operands of `width` columns.

        This suits a matrix that is used many times. On a GPU it synchronizes with the host, and
        later products may round their factors to bfloat16. Derived matrices inherit the choice.
        """
        self._tuned_backend, self._product, milliseconds = select_product(
            self.matrix, width, self.device
        )
        return ProductTiming(backend=self._tuned_backend.name, milliseconds=milliseconds)

    def select_rows(self, rows: slice) -> "SparseMatrix":
        return self._derive_matrix(self.matrix[rows])

    @cached_property
    def T(self) -> "SparseMatrix":
        return self._derive_matrix(self.matrix.T.tocsr())

    def __matmul__(self, dense: Tensor) -> Tensor:
        return apply_linear_map(dense, self.multiply, lambda gradient: self.T.multiply(gradient))

    def multiply(self, dense: Tensor) -> Tensor:
        """Return the product outside autograd: (rows, columns) @ (columns, width)."""
        if len(dense) != self.matrix.shape[1]:  # the kernels do not check bounds
            raise ValueError(
                f"cannot multiply a matrix of shape {self.matrix.shape} "
                f"by a tensor of shape {tuple(dense.shape)}"
            )
        return self._product(dense)

    @cached_property
    def _product(self) -> LinearMap:
        if self._tuned_backend:
            return self._tuned_backend.prepare_mixed_precision_product(self.matrix, self.device)
        return get_backend(self.device).prepare_product(self.matrix, self.device)

    def _derive_matrix(self, matrix: csr_array) -> "SparseMatrix":
        derived = SparseMatrix(matrix, self.device)
        derived._tuned_backend = self._tuned_backend
        return derived


class _LinearMapFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, linear_map: LinearMap, adjoint: LinearMap) -> Tensor:
        ctx.adjoint = adjoint
        return linear_map(dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.adjoint(gradient), None, None


def apply_linear_map(dense: Tensor, linear_map: LinearMap, adjoint: LinearMap) -> Tensor:
    """Return `linear_map(dense)`, with `adjoint` as its backward pass."""
    return _LinearMapFunction.apply(dense, linear_map, adjoint)
