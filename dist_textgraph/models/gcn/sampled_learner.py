"""The sampled engine: mini-batch training of a GCN, for graphs that do not fit in memory."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.kernels.random import make_key, permute_indices
from dist_textgraph.models.gcn.adjacency import StreamedAdjacency
from dist_textgraph.models.gcn.learner import GCNLearner
from dist_textgraph.models.gcn.sampling import SampledSubgraph, sample_subgraph
from dist_textgraph.models.gcn.sharded_matmul import ShardedEmbeddingMatmul
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.graph_sampler import NeighborSampler

TARGET_STEPS_PER_EPOCH, MIN_BATCH_SIZE, MAX_BATCH_SIZE = 32, 1024, 16_384
MIN_FANOUT, MAX_WORD_EDGES_PER_STEP = 64, 3_200_000

Batch = NDArray[np.int64]
"""Indices into this worker's training rows."""


@dataclass(frozen=True)
class _SampledBlock:
    matrix: SparseMatrix
    sources: Tensor

    def __matmul__(self, states: Tensor) -> Tensor:
        return self.matrix @ states


class SampledLearner(GCNLearner):
    """Holds the embeddings and their moments. Document edges and the best snapshot stay on disk."""

    def __init__(
        self, context: TrainingContext, sampler: NeighborSampler, snapshot_file: IO[bytes]
    ) -> None:
        partition, communicator = context.partition, context.communicator
        super().__init__(context, StreamedAdjacency(partition, communicator))
        self.sampler, self._snapshot_file = sampler, snapshot_file
        self._layout = SamplerGraphLayout(partition.graph, communicator.world_size)
        self._seeds = partition.documents.node_ids[context.labels.train.rows.cpu().numpy()]
        seed_counts = communicator.all_gather_counts(len(self._seeds))
        self._global_indices = seed_counts[: communicator.rank].sum() + np.arange(len(self._seeds))
        self._global_row_count = context.labels.train.global_row_count
        self.batch_count = -(-self._global_row_count // _choose_batch_size(context))

    def get_batches(self, epoch: int) -> list[Batch]:
        """Return this worker's rows of each global batch."""
        key = make_key(self.context.train.seed, "batches", epoch)
        positions = permute_indices(key, self._global_indices, self._global_row_count)
        batch_indices = positions % self.batch_count
        batch_ends = np.bincount(batch_indices, minlength=self.batch_count).cumsum()
        return np.split(batch_indices.argsort(kind="stable"), batch_ends[:-1])

    def sample_batch(self, batch: Batch) -> SampledSubgraph:
        layer_count, fanout = self.context.model.layers, choose_fanout(self.context)
        return sample_subgraph(self.sampler, self._layout, self._seeds[batch], layer_count, fanout)

    def forward(
        self, subgraph: SampledSubgraph, step: int | None
    ) -> tuple[Tensor, Tensor, ShardedEmbeddingMatmul]:
        """Return the seeds' logits, the first product and its operator. `step` enables dropout."""
        communicator, device = self.context.communicator, self.context.device
        with communicator.timer("fetching"):
            matmul = ShardedEmbeddingMatmul(
                subgraph.first_layer, self._layout.offsets, len(self.embeddings), communicator
            )
            first_product = matmul.forward(self.embeddings).requires_grad_()
        blocks = [
            _SampledBlock(SparseMatrix(rows, device), copy_to_device(sources, device))
            for rows, sources in subgraph.later_layers
        ]
        keys = None if step is None else self.network.create_dropout_keys(step)
        return self.network(first_product, blocks, keys), first_product, matmul

    def train_epoch(self, epoch: int) -> float:
        controller = self.context.controller
        batches = self.get_batches(epoch)[controller.completed_step_count :]
        samples = zip(batches, self._prefetch_subgraphs(batches), strict=True)
        loss_sum = controller.run_steps(epoch, self.batch_count, samples, self._train_step)
        return loss_sum / self._global_row_count

    def _prefetch_subgraphs(self, batches: list[Batch]) -> Iterator[SampledSubgraph]:
        """Sample one batch ahead. A subgraph contains no weights, so it cannot become stale."""
        executor = ThreadPoolExecutor(1)
        try:
            future = executor.submit(self.sample_batch, batches[0])
            for next_batch in [*batches[1:], None]:
                with self.context.communicator.timer("sampling"):
                    subgraph = future.result()
                if next_batch is not None:
                    future = executor.submit(self.sample_batch, next_batch)
                yield subgraph
        finally:
            executor.shutdown(wait=False)  # a request to a dead graph server never returns

    def _train_step(self, sample: tuple[Batch, SampledSubgraph], step: int) -> Tensor:
        (batch, subgraph), context = sample, self.context
        logits, first_product, matmul = self.forward(subgraph, step + 1)
        targets = context.labels.train.targets[copy_to_device(batch, context.device)]
        batch_size = len(range(step % self.batch_count, self._global_row_count, self.batch_count))
        loss, (first_gradient, *gradients) = self.compute_loss_and_gradients(
            logits, targets, batch_size, first_product
        )
        self.optimizers[0].step(*matmul.backward(first_gradient))
        for optimizer, gradient in zip(self.optimizers[1:], gradients, strict=True):
            optimizer.step(gradient)
        context.controller.trained_document_count += len(batch)
        # `loss` is already global, and `run_steps` sums over the workers.
        return loss.double() * batch_size / context.communicator.world_size

    def record_best_epoch(self) -> None:
        self._write_snapshot(self.parameters)

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        if not self._snapshot_file.tell():  # no epoch has been recorded yet
            self.record_best_epoch()
        self.register_state(checkpoint, best_parameters := self._read_snapshot())
        if checkpoint.is_loading:
            self._write_snapshot(best_parameters)

    @torch.no_grad()
    def finalize_model(self) -> None:
        self.optimizers.clear()  # frees memory for the snapshot
        for weight, best in zip(self.parameters, self._read_snapshot(), strict=True):
            weight.copy_(best)

    def _write_snapshot(self, parameters: list[Tensor]) -> None:
        self._snapshot_file.seek(0)
        for weight in parameters:
            np.save(self._snapshot_file, weight.detach().cpu().numpy())

    def _read_snapshot(self) -> list[Tensor]:
        self._snapshot_file.seek(0)
        return [torch.from_numpy(np.load(self._snapshot_file)) for _ in self.parameters]


def choose_fanout(context: TrainingContext) -> int:
    """Return `train.fanout`, or half the mean word degree, limited by a step's edge budget."""
    graph = context.partition.graph
    word_edge_count = graph.edge_count - graph.document_word_edge_count - graph.document_count
    fanout = min(word_edge_count // 2, MAX_WORD_EDGES_PER_STEP) // graph.word_count
    return context.train.fanout or max(fanout, MIN_FANOUT)


def _choose_batch_size(context: TrainingContext) -> int:
    batch_size = -(-context.labels.train.global_row_count // TARGET_STEPS_PER_EPOCH)
    return context.train.batch_size or min(max(batch_size, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
