"""The exact engine: full-batch training of a GCN on the whole graph."""

from typing import Any

import torch
from torch import Tensor

from dist_textgraph.models.gcn.adjacency import InMemoryAdjacency
from dist_textgraph.models.gcn.learner import GCNLearner
from dist_textgraph.models.gcn.network import DropoutKeys
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import AsynchronousLearner


class ExactLearner(GCNLearner, AsynchronousLearner):
    adjacency: InMemoryAdjacency

    def __init__(self, context: TrainingContext) -> None:
        adjacency = InMemoryAdjacency(context.partition, context.communicator)
        # Tuning needs temporary memory, so it precedes the allocation of the weights.
        self._product_timing = adjacency.local_matrix.tune_product(context.model.hidden)
        super().__init__(context, adjacency)
        self.best_parameters = [weight.detach().clone() for weight in self.parameters]
        self._first_product: Tensor | None = None

    def compute_first_product(self) -> Tensor:
        """Dropout comes after this product, so validation and the next step share it."""
        if self._first_product is None:
            self._first_product = super().compute_first_product()
        return self._first_product

    def compute_gradients(self, epoch: int) -> tuple[Tensor, list[Tensor]]:
        """Return the global mean loss, and its gradient for each of `parameters`."""
        return self._backpropagate(self.network.create_dropout_keys(epoch))

    def train_epoch(self, epoch: int) -> float:
        loss = self._update_parameters(self.network.create_dropout_keys(epoch))
        self.context.controller.trained_document_count += len(self.context.labels.train.rows)
        return loss.item()

    def create_epoch_inputs(self, epochs: range) -> Tensor:
        keys = [self.network.create_dropout_keys(epoch) for epoch in epochs]
        return torch.tensor(keys, dtype=torch.int64, device=self.context.device)

    def enqueue_epoch(self, inputs: Tensor) -> Tensor:
        # The next replay of a CUDA graph reads the first product from the same address.
        first_product = self.compute_first_product()
        loss = self._update_parameters(inputs)
        self._first_product = first_product.copy_(self.compute_first_product())
        return loss

    def _update_parameters(self, keys: DropoutKeys) -> Tensor:
        loss, gradients = self._backpropagate(keys)
        for optimizer, gradient in zip(self.optimizers, gradients, strict=True):
            optimizer.step(gradient)
        return loss

    def _backpropagate(self, keys: DropoutKeys) -> tuple[Tensor, list[Tensor]]:
        train, adjacency = self.context.labels.train, self.adjacency
        first_product = self.compute_first_product().detach().requires_grad_()
        self._first_product = None
        logits = self.network(first_product, self.blocks[1:], keys).index_select(0, train.rows)
        loss, (first_gradient, *gradients) = self.compute_loss_and_gradients(
            logits, train.targets, train.global_row_count, first_product
        )
        # With one layer, the first product has only document rows. Otherwise A is its own adjoint.
        adjoint = adjacency.multiply if gradients else adjacency.multiply_document_columns
        return loss, [adjoint(first_gradient), *gradients]

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        self.register_state(checkpoint, self.best_parameters)

    @torch.no_grad()
    def record_best_epoch(self) -> None:
        for best, weight in zip(self.best_parameters, self.parameters, strict=True):
            best.copy_(weight)

    @torch.no_grad()
    def record_best_epoch_if(self, is_best: Tensor) -> None:
        for best, weight in zip(self.best_parameters, self.parameters, strict=True):
            torch.where(is_best, weight, best, out=best)

    @torch.no_grad()
    def finalize_model(self) -> None:
        for best, weight in zip(self.best_parameters, self.parameters, strict=True):
            weight.copy_(best)
        self._first_product = None

    def get_extra_metrics(self) -> dict[str, Any]:
        timing = self._product_timing
        return {"sparse_product": timing} if timing["milliseconds"] else {}
