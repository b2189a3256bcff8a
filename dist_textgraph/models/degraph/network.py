"""`DeGraph`: a linear layer and a two-layer GCN over an encoder's document vectors.

    graph logits   = A relu(A [0; X - c] W0) W1
    encoder logits = X W + b
    prediction     = lambda softmax(graph logits) + (1 - lambda) softmax(encoder logits)

A is the normalized adjacency of words and documents, X is (documents, width), W0 is (width,
hidden), W1 is (hidden, classes) and W is (width, classes).

Word features are zero, so the first product gives the words P = A_wd (X - c), the *word sums*, and
gives a document its centered vector times its self-loop weight. A batch therefore needs only the
rows of P for its own words.

c is the mean of X, which drifts as the encoder trains. A row of P sums many documents, so without
centering the drift would outweigh the differences between documents.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor, nn

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.models.gcn.network import create_glorot_weights
from dist_textgraph.ops.projection import project_activations
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.training.output_head import OutputHead


class BranchLogits(NamedTuple):
    """Each is (documents, classes)."""

    graph: Tensor
    encoder: Tensor


class BatchNeighborhood(NamedTuple):
    """The edges and bank rows of a batch's documents and of the words that they contain."""

    edges: SparseMatrix | Tensor
    """A_dw, (documents, words)."""

    loop_weights: Tensor
    """(documents,)."""

    document_ids: Tensor
    """(documents,) canonical node ids, which key the dropout."""

    bank_vectors: Tensor
    """The documents' rows of X, (documents, width)."""

    word_ids: Tensor
    """(words,) canonical node ids."""

    word_sums: Tensor
    """The words' rows of P, (words, width)."""


class DeGraph(nn.Module):
    """DeGraph-Net without its encoder. The tensors' attribute names are stored keys."""

    def __init__(
        self, settings: ModelSettings, width: int, class_count: int, seed: int = 0
    ) -> None:
        super().__init__()
        self.dropout_rate, self.graph_weight = settings.dropout, settings.graph_weight
        hidden = settings.hidden
        self.head = nn.Parameter(torch.zeros(width, class_count))
        self.bias = nn.Parameter(torch.zeros(class_count))
        self.centre = nn.Buffer(torch.zeros(width))
        self.w0 = nn.Parameter(create_glorot_weights(seed, 0, np.arange(width), width, hidden))
        self.w1 = nn.Parameter(
            create_glorot_weights(seed, 1, np.arange(hidden), hidden, class_count)
        )

    def forward(
        self, vectors: Tensor | None, neighborhood: BatchNeighborhood, dropout_key: int | Tensor
    ) -> BranchLogits:
        """Return a batch's logits in a training pass over the whole graph.

        `vectors`, (documents, width), replaces the batch's rows of X. None keeps the bank's rows.
        """
        edges, word_sums = neighborhood.edges, neighborhood.word_sums
        if vectors is None:
            vectors = neighborhood.bank_vectors
        else:
            word_sums = word_sums + edges.T @ (vectors - neighborhood.bank_vectors)

        def compute_messages(aggregates: Tensor, node_ids: Tensor) -> Tensor:
            hidden = aggregates @ self.w0
            return project_activations(hidden, self.w1, node_ids, self.dropout_rate, dropout_key)

        loop_weights = neighborhood.loop_weights[:, None]
        word_messages = compute_messages(word_sums, neighborhood.word_ids)
        loop_messages = compute_messages(
            loop_weights * (vectors - self.centre), neighborhood.document_ids
        )
        graph_logits = edges @ word_messages + loop_weights * loop_messages
        return BranchLogits(graph_logits, self.compute_encoder_logits(vectors))

    def compute_messages(self, aggregates: Tensor) -> Tensor:
        """Return relu(aggregates W0) W1, (nodes, classes), for rows of A [0; X - c]."""
        node_ids = torch.arange(len(aggregates), device=aggregates.device)
        return project_activations(aggregates @ self.w0, self.w1, node_ids, 0.0, 0)

    def compute_encoder_logits(self, vectors: Tensor) -> Tensor:
        return vectors @ self.head + self.bias

    def compute_branch_logits(
        self,
        vectors: Tensor,
        edges: csr_array,
        loop_weights: NDArray[np.float32],
        word_messages: Tensor,
    ) -> BranchLogits:
        """Return logits with no dropout, given the messages of all words of the vocabulary."""
        loop_column = torch.tensor(loop_weights, device=vectors.device)[:, None]
        loop_messages = self.compute_messages(loop_column * (vectors - self.centre))
        from_words = SparseMatrix(edges, vectors.device) @ word_messages
        graph_logits = from_words + loop_column * loop_messages
        return BranchLogits(graph_logits, self.compute_encoder_logits(vectors))


def mix_branches(branches: BranchLogits, graph_weight: float, head: OutputHead) -> Tensor:
    """Return log(graph_weight p_graph + (1 - graph_weight) p_encoder), (documents, classes)."""
    terms = [
        head.compute_log_probabilities(logits) + math.log(weight)
        for logits, weight in zip(branches, (graph_weight, 1 - graph_weight), strict=True)
        if weight
    ]
    return torch.stack(terms).logsumexp(dim=0)
