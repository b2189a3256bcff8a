"""Adam on the rows of a matrix.

`torch.optim.Adam` cannot update a subset of rows, and takes over a second to import.
"""

import torch
from torch import Tensor

from dist_textgraph.kernels.backend import AdamState
from dist_textgraph.kernels.selection import get_backend


class Adam:
    """Updates a (rows, width) `weight` in place, with a separate step count for each row.

    `learning_rate` is a float or a 0-dim tensor on the device. A step changes no tensor's address
    and does not synchronize with the host, so a CUDA graph can capture it.
    """

    def __init__(self, weight: Tensor, learning_rate: float | Tensor) -> None:
        self.weight, self.learning_rate = weight.detach(), learning_rate
        self.mean, self.square = torch.zeros_like(self.weight), torch.zeros_like(self.weight)
        self.steps = torch.zeros(len(weight), dtype=torch.float64, device=weight.device)

    @property
    def state(self) -> dict[str, Tensor]:
        """The tensors to checkpoint. Each has one row for each row of `weight`."""
        return {"mean": self.mean, "square": self.square, "steps": self.steps}

    def step(self, gradient: Tensor, rows: Tensor | None = None) -> None:
        """Apply `gradient`, which has a row for each of the distinct `rows` (default: all).

        On a GPU, entries of `rows` that are -1 are ignored, so `rows` can have a fixed length.
        """
        state = AdamState(self.weight, self.mean, self.square, self.steps)
        get_backend(gradient.device).apply_adam(state, gradient, rows, self.learning_rate)
