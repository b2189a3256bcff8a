"""Inductive prediction: classifying new documents with a trained GCN, without retraining.

A new document reads the states that its hubs (words and name words) had in the training graph. It
has no embedding and changes no degree or state, so the documents of a batch are independent.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.graph import name_edges, weights
from dist_textgraph.models.gcn.network import GCN
from dist_textgraph.models.state_dicts import convert_to_tensors
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.text.batch_tokenizer import BatchTokenizer
from dist_textgraph.text.vocabulary_index import VocabularyIndex

InductiveEdges = tuple[csr_array, NDArray[np.float32]]
"""The normalized (documents, hubs) edges, and each document's self-loop weight."""


class InductiveEdgeBuilder:
    """Connects new documents to the words and name words of a training graph."""

    def __init__(self, words: pa.RecordBatch, name_words: pa.RecordBatch | None = None) -> None:
        self._word_index, self._idf = VocabularyIndex(words["token"]), words["idf"].to_numpy()
        self._word_scales = weights.compute_degree_scales(words["degree"].to_numpy())
        self._name_index = None
        if name_words:
            self._name_index = VocabularyIndex(name_words["token"])
            self._name_totals = name_words["total"].to_numpy()

    def build_edges(self, tokenizer: BatchTokenizer) -> InductiveEdges:
        word_counts = self._word_index.count_tokens(tokenizer.tokenize_words())
        edges = weights.compute_tf_idf(word_counts, self._idf)
        degrees = 1 + weights.sum_rows(edges)
        edges.data *= self._word_scales[edges.indices]
        if self._name_index:
            name_counts = self._name_index.count_tokens(tokenizer.tokenize_names())
            name_vectors = name_edges.build_name_vectors(name_counts)
            degrees += name_edges.sum_similarities(name_vectors, self._name_totals)
            edges = hstack([edges, name_vectors], "csr")
        scales = weights.compute_degree_scales(degrees)
        edges.data *= scales.repeat(np.diff(edges.indptr))
        return edges, scales**2


class InductiveGCNScorer:
    def __init__(self, state: ModelState, device: str) -> None:
        self.device, self.tokenizer = device, state.tokenizer
        self.edge_builder = InductiveEdgeBuilder(state.tables["words"], state.tables["names"])
        self.network = GCN(state.settings, len(state.classes))
        tensors = convert_to_tensors(state.arrays)
        self.network.load_state_dict({key: tensors[key] for key in self.network.state_dict()})
        self.network.to(device)
        self.hub_states = [
            tensors[f"hub_states.{layer}"].to(device) for layer in range(state.settings.layers)
        ]

    def extract_features(self, documents: pa.RecordBatch) -> InductiveEdges:
        return self.edge_builder.build_edges(BatchTokenizer(documents, self.tokenizer))

    def find_rows_with_features(self, features: InductiveEdges) -> NDArray[np.bool_]:
        return np.diff(features[0].indptr) > 0

    def compute_logits(self, features: InductiveEdges) -> Tensor:
        edges = SparseMatrix(features[0], self.device)
        self_loops = torch.tensor(features[1], device=self.device)[:, None]
        rows = torch.arange(len(self_loops), device=self.device)
        first_states, *later_states = self.hub_states
        blocks = [_InductiveBlock(edges, states, self_loops, rows) for states in later_states]
        return self.network(edges @ first_states, blocks)


@dataclass(frozen=True)
class _InductiveBlock:
    """An `AdjacencyBlock` over new documents, whose neighbors' states are constant."""

    edges: SparseMatrix
    hub_states: Tensor
    self_loops: Tensor
    sources: Tensor

    def __matmul__(self, states: Tensor) -> Tensor:
        return self.edges @ self.hub_states + self.self_loops * states
