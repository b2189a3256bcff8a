"""`GCNLearner`: the weights, evaluation and export that both engines share."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.gcn.adjacency import Adjacency, DocumentRows
from dist_textgraph.models.gcn.network import GCN, AdjacencyBlock
from dist_textgraph.models.state_dicts import convert_to_arrays
from dist_textgraph.ops.adam import Adam
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import Learner


class GCNLearner(Learner):
    """The embeddings W_0 are sharded like the nodes. The other weights are replicated."""

    def __init__(self, context: TrainingContext, adjacency: Adjacency) -> None:
        self.context, self.adjacency, partition = context, adjacency, context.partition
        self.network = GCN(context.model, len(context.labels.classes), context.train.seed)
        self.network.to(context.device)
        node_count = partition.graph.word_count + partition.graph.document_count
        embeddings = self.network.create_initial_embeddings(partition.node_ids, node_count)
        self.embeddings = embeddings.to(context.device)
        self.parameters = [self.embeddings, *self.network.weights]
        self.optimizers = [Adam(weight, context.train.learning_rate) for weight in self.parameters]
        self.blocks: list[AdjacencyBlock] = [adjacency] * (context.model.layers - 1)
        self.blocks.append(DocumentRows(adjacency))

    def compute_first_product(self) -> Tensor:
        """Return this worker's rows of A W_0."""
        return self.blocks[0] @ self.embeddings

    def register_state(self, checkpoint: CheckpointIO, best_parameters: list[Tensor]) -> None:
        """Save or load `parameters`, their optimizer state and the best epoch's snapshot."""
        embedding_state, *layer_states = (
            {"weight": optimizer.weight, "best": best, **optimizer.state}
            for optimizer, best in zip(self.optimizers, best_parameters, strict=True)
        )
        for name, tensor in embedding_state.items():
            checkpoint.register_sharded_tensor(f"embeddings-{name}", tensor)
        for layer, tensors in enumerate(layer_states, start=1):
            checkpoint.register_replicated_tensors(f"layer-{layer}", tensors)

    def compute_loss_and_gradients(
        self, logits: Tensor, targets: Tensor, global_row_count: int, first_product: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the global mean loss, and its gradients for `first_product` and the network."""
        communicator = self.context.communicator
        loss = self.context.objective.compute_loss(logits, targets) / global_row_count
        first_gradient, *gradients = torch.autograd.grad(
            loss, [first_product, *self.network.weights]
        )
        gradients = [communicator.all_reduce(gradient.contiguous()) for gradient in gradients]
        return communicator.all_reduce(loss.detach()), [first_gradient, *gradients]

    @torch.no_grad()
    def compute_logits(self, rows: Tensor) -> Tensor:
        return self.network(self.compute_first_product(), self.blocks[1:])[rows]

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        documents = self.context.partition.documents
        has_words = np.diff(documents.read_word_weights().indptr) > 0
        return has_words | ~documents.compute_unnamed_mask()

    @torch.no_grad()
    def export_model(self) -> ModelState:
        """Return the network and each layer's hub states: its inputs for words and name words."""
        layer_inputs = [self.embeddings]
        blocks = [_RecordingBlock(block, layer_inputs) for block in self.blocks[1:]]
        self.network(self.compute_first_product(), blocks)
        tensors = self.network.state_dict()
        graph, adjacency = self.context.partition.graph, self.adjacency
        for layer, states in enumerate(layer_inputs):
            hub_states = [adjacency.gather_word_states(states)]
            if graph.name_word_count:
                document_states = states[adjacency.local_word_count :]
                hub_states.append(adjacency.compute_name_states(document_states))
            tensors[f"hub_states.{layer}"] = torch.cat(hub_states)
        tables = {
            "words": graph.read_word_vocabulary().select(["token", "idf", "degree"]),
            "names": graph.read_name_vocabulary().select(["token", "total"]),
        }
        arrays = convert_to_arrays(tensors)
        return ModelState(self.context.model, self.context.labels.classes, tables, arrays)


@dataclass(frozen=True)
class _RecordingBlock:
    """An `AdjacencyBlock` that appends each operand to `operands`."""

    block: AdjacencyBlock
    operands: list[Tensor]

    @property
    def sources(self) -> Tensor:
        return self.block.sources

    def __matmul__(self, states: Tensor) -> Tensor:
        self.operands.append(states)
        return self.block @ states
