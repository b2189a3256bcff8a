"""`ReplicatedOptimizer`: data-parallel Adam for parameters that every worker has a copy of."""

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.ops.adam import Adam
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.gradient_buffers import GradientBuffers, SummedGradients

MAX_GRADIENT_NORM = 1.0

ModuleWithRate = tuple[nn.Module, float]
"""A module and its learning rate."""


class ReplicatedOptimizer:
    """Sums the workers' gradients, clips their global norm, and applies fused Adam.

    An embedding `table` may hold half of all weights, so only the rows that a step read are
    communicated and updated.

    With `static_gradients`, the gradients keep their addresses, so a CUDA graph can capture the
    backward pass. `step` then never waits for the GPU, and its all-reduce overlaps that pass.
    """

    def __init__(
        self,
        communicator: Communicator,
        modules: Sequence[ModuleWithRate],
        table: nn.Module | None,
        static_gradients: bool = False,
    ) -> None:
        self.communicator, self.learning_rates = communicator, [rate for _, rate in modules]
        self.table: Tensor | None = None
        if isinstance(table, nn.Embedding):
            # A sparse gradient's size depends on the data, so it cannot be captured.
            table.sparse, self.table = not static_gradients, table.weight
            self.table_learning_rate = next(
                rate for module, rate in modules if table in module.modules()
            )
            self.table_adam = Adam(table.weight, self.table_learning_rate)
        groups = [
            [weight for weight in module.parameters() if weight is not self.table]
            for module, _ in modules
        ]
        self.parameters = [weight for group in groups for weight in group]
        self.dense_adam = torch.optim.Adam([{"params": group} for group in groups], fused=True)
        self.buffers = (
            GradientBuffers(communicator, self.parameters, self.table) if static_gradients else None
        )

    def step(self, learning_rate_scale: float = 1.0, table_rows: ArrayLike = ()) -> None:
        """Update the parameters and clear their gradients. A collective.

        With static gradients, `table_rows` must list every table row that this worker read, on the
        host, in any order and with any repeats.
        """
        if self.buffers:
            dense, table_values, rows = self.buffers.all_reduce(table_rows)
        else:
            dense, table_values, rows = self.all_reduce_gradients()
            for weight, gradient in zip(self.parameters, dense, strict=True):
                weight.grad = gradient.view_as(weight)
        gradients = [*dense, table_values]
        norm = nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, (MAX_GRADIENT_NORM / norm).clamp(max=1))
        for group, rate in zip(self.dense_adam.param_groups, self.learning_rates, strict=True):
            group["lr"] = learning_rate_scale * rate
        self.dense_adam.step()
        if self.table is not None:
            self.table_adam.learning_rate = learning_rate_scale * self.table_learning_rate
            self.table_adam.step(table_values, rows)
        self._clear_gradients()

    def close(self) -> None:
        """Release the parameters, before another optimizer takes them over."""
        if self.buffers:
            self.buffers.remove_hooks()

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        tensors = dict(self.table_adam.state) if self.table is not None else {}
        for index, weight in enumerate(self.parameters):
            if not (state := self.dense_adam.state[weight]):  # torch creates it at the first step
                state["step"] = weight.new_zeros(())
                state["exp_avg"] = torch.zeros_like(weight)
                state["exp_avg_sq"] = torch.zeros_like(weight)
            tensors |= {f"{index}.{name}": tensor for name, tensor in state.items()}
        checkpoint.register_replicated_tensors("adam", tensors)

    def all_reduce_gradients(self) -> SummedGradients:
        """Sum gradients that are not static, with one dense tensor for each parameter.

        A worker with no rows in the batch has no gradients, and adds zeros.
        """
        dense = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad
            for weight in self.parameters
        ]
        table = dense[0].new_empty(0, 0) if self.table is None else self.table
        rows, values = table.new_empty(0, dtype=torch.int64), table.new_empty(0, table.shape[1])
        if table.grad is not None:
            gradient = table.grad.to_sparse(1).coalesce()
            rows, values = gradient.indices()[0], gradient.values()
        if self.communicator.world_size == 1:
            return SummedGradients(dense, values, rows)
        # The row mask travels with the dense gradients, because each collective costs milliseconds.
        is_read = table.new_zeros(len(table)).index_fill_(0, rows, 1)
        chunks = [is_read, *map(Tensor.flatten, dense)]
        sums = self.communicator.all_reduce(torch.cat(chunks))
        reader_counts, *dense = sums.split([len(chunk) for chunk in chunks])
        union = reader_counts.nonzero()[:, 0]
        union_values = table.new_zeros(len(union), table.shape[1])
        union_values[torch.searchsorted(union, rows)] = values
        if len(union):
            self.communicator.all_reduce(union_values)
        return SummedGradients(dense, union_values, union)

    def _clear_gradients(self) -> None:
        if self.buffers:
            self.buffers.clear()
            return
        self.dense_adam.zero_grad()
        if self.table is not None:
            self.table.grad = None
