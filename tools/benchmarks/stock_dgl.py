"""The sampled engine's speed peer: the training loop of DistDGL's guide.

It uses the project's graph servers and its rescaling of sampled edges. `NeighborSampler` builds the
blocks, DGL passes the messages, and the embeddings are a `DistEmbedding` trained by `SparseAdam`.
"""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from dist_textgraph.cluster.dgl.sampler import DglSampler
from dist_textgraph.cluster.dgl.shim import import_dgl
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.models.gcn.adjacency import StreamedAdjacency
from dist_textgraph.models.gcn.sampled_learner import choose_fanout
from dist_textgraph.training.context import TrainingContext

BATCH_SIZE = 1024


def create_zeros(shape: tuple[int, int], dtype: torch.dtype) -> Tensor:
    """`DistEmbedding`'s initializer. Graph servers unpickle it, so it is at module level."""
    return torch.zeros(shape, dtype=dtype)


def run_stock_epochs(
    context: TrainingContext, sampler: DglSampler, embedding_name: str
) -> Iterator[tuple[float, float]]:
    """Train logits = A relu(A W0) W1, and yield each epoch's training seconds and test accuracy.

    Must run on the thread of `sampler`, which owns DGL's client state.
    """
    dgl, graph, communicator = import_dgl(), sampler._graph, context.communicator
    partition, train, test = context.partition, context.labels.train, context.labels.test
    layout = SamplerGraphLayout(partition.graph, communicator.world_size)
    whole_graph = GraphPartition(partition.graph)
    diagonal = torch.from_numpy(whole_graph.build_adjacency().diagonal())
    self_loops = torch.zeros(layout.offsets[-1])
    self_loops[layout.to_sampler_ids(whole_graph.node_ids)] = diagonal
    local_ids = torch.from_numpy(layout.to_sampler_ids(partition.node_ids))

    width, learning_rate = context.model.hidden, context.train.learning_rate
    torch.manual_seed(context.train.seed)
    w1 = torch.nn.init.xavier_uniform_(torch.empty(width, len(context.labels.classes)))
    torch.manual_seed(context.train.seed * communicator.world_size + communicator.rank + 1)
    w0 = dgl.distributed.DistEmbedding(graph.num_nodes(), width, embedding_name, create_zeros)
    glorot_bound = math.sqrt(6 / (len(self_loops) / 2 + width))
    w0.weight[local_ids] = (2 * torch.rand(len(local_ids), width) - 1) * glorot_bound
    optimizers = [
        dgl.distributed.optim.SparseAdam([w0], lr=learning_rate),
        torch.optim.Adam([w1.requires_grad_()], lr=learning_rate),
    ]
    block_sampler = dgl.dataloading.NeighborSampler([choose_fanout(context), -1])
    seed_ids = local_ids[len(partition.word_ids) + train.rows]
    batch_count = math.ceil(train.global_row_count / BATCH_SIZE)
    adjacency = StreamedAdjacency(partition, communicator)

    def convolve_block(block: Any, states: Tensor) -> Tensor:
        target_ids = block.dstdata[dgl.NID]
        scale = sampler._degrees[target_ids] / block.in_degrees().clamp(min=1)
        edge_weights = sampler._weights[block.edata[dgl.EID]]
        messages = dgl.ops.u_mul_e_sum(block, states, edge_weights[:, None])
        return messages * scale[:, None] + self_loops[target_ids, None] * states[: len(target_ids)]

    def run_step(batch: Tensor) -> None:
        input_ids, _, blocks = block_sampler.sample_blocks(graph, seed_ids[batch])
        states = dropout(convolve_block(blocks[0], w0(input_ids)).relu(), context.model.dropout)
        loss = cross_entropy(convolve_block(blocks[1], states @ w1), train.targets[batch])
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        dist.all_reduce(w1.grad)
        for optimizer in optimizers:
            optimizer.step()

    while True:
        dist.barrier()
        start_time = time.perf_counter()
        for batch in np.array_split(torch.randperm(len(seed_ids)), batch_count):
            run_step(batch)
        dist.barrier()
        seconds = time.perf_counter() - start_time
        with torch.no_grad():
            logits = adjacency.multiply_document_rows(
                (adjacency @ w0.weight[local_ids]).relu() @ w1
            )
        yield seconds, context.compute_scores(test, logits[test.rows])["accuracy"]
