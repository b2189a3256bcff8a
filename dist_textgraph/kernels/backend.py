"""The interface between the operations in `ops` and the kernels for one kind of device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels.random import RANDOM_INT_RANGE

ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8

LinearMap = Callable[[Tensor], Tensor]


class KeyedDropout(NamedTuple):
    """Drops element (i, j) if `generate_random_int(key, nodes[i], j) < threshold`.

    `key` is an integer or a 0-dim int64 tensor on the device of `nodes`. A CUDA graph needs the
    tensor, whose value can change between replays.
    """

    key: int | Tensor
    nodes: Tensor
    rate: float

    @property
    def threshold(self) -> int:
        return int(self.rate * RANDOM_INT_RANGE)


class AdamState(NamedTuple):
    """A (rows, width) weight, its two moment estimates, and each row's float64 step count."""

    weight: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor


class KernelBackend(ABC):
    """Kernels on float32 tensors, outside autograd.

    Only the `prepare_*` methods may synchronize a GPU with the host. The other methods and the
    prepared products can therefore be captured in a CUDA graph.
    """

    name: str
    max_fused_output_width: int
    """Above this width, a mask followed by a matrix product is faster than `compute_projection`."""
    chunk_row_count: int = 1 << 16
    """Rows per chunk of an unfused operation, which allocates a temporary for each operator."""
    supports_coordinate_descent = False
    """Whether SVMs may use `solve_svm_dual`, which visits the rows sequentially on the CPU."""
    fallback: "KernelBackend | None" = None
    """The back end that replaces this one where this one is incorrect or slower."""

    @abstractmethod
    def prepare_product(self, matrix: csr_array, device: torch.device) -> LinearMap:
        """Return X -> matrix @ X. Preparation is cheap enough for a matrix that is used once.

        The column indices of a row may be unsorted and repeated.
        """

    def prepare_mixed_precision_product(self, matrix: csr_array, device: torch.device) -> LinearMap:
        """Like `prepare_product`, for a matrix that is used many times.

        Preparation may be expensive, and both factors may be rounded to 16 bits. Sums are float32.
        """
        return self.prepare_product(matrix, device)

    @abstractmethod
    def create_dropout_mask(self, dropout: KeyedDropout, width: int, scale: float) -> Tensor:
        """Return a (nodes, width) mask that is 0 for dropped elements and `scale` elsewhere."""

    @abstractmethod
    def compute_projection(self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout) -> Tensor:
        """Return (relu(hidden) * mask) @ weight, for a mask of zeros and ones."""

    @abstractmethod
    def backpropagate_projection(
        self, hidden: Tensor, weight: Tensor, dropout: KeyedDropout, output_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients of `compute_projection` with respect to `hidden` and `weight`."""

    @abstractmethod
    def apply_adam(
        self, state: AdamState, gradient: Tensor, rows: Tensor | None, learning_rate: float | Tensor
    ) -> None:
        """Update `state` in place. `ops.adam.Adam.step` describes `gradient` and `rows`."""
