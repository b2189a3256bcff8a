"""Prediction with a saved DeGraph-Net."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.degraph.network import DeGraph, mix_branches
from dist_textgraph.models.encoder.network import Encoder
from dist_textgraph.models.gcn.scorer import InductiveEdgeBuilder
from dist_textgraph.models.state_dicts import convert_to_tensors
from dist_textgraph.text.batch_tokenizer import BatchTokenizer, find_non_blank_texts, get_full_text
from dist_textgraph.training.output_head import OutputHead


class DeGraphFeatures(NamedTuple):
    texts: pa.StringArray
    edges: csr_array
    loop_weights: NDArray[np.float32]


class DeGraphScorer:
    """Reads the saved word messages, so a training document gets the run's own prediction."""

    def __init__(self, state: ModelState, head: OutputHead, device: str) -> None:
        self.head, self.tokenizer = head, state.tokenizer
        self.edge_builder = InductiveEdgeBuilder(state.tables["words"])
        self.encoder = Encoder.from_files(state.encoder).to(device)
        self.network = DeGraph(state.settings, self.encoder.width, len(state.classes))
        tensors = convert_to_tensors(state.arrays)
        self.network.load_state_dict({key: tensors[key] for key in self.network.state_dict()})
        self.network.to(device)
        self.word_messages = tensors["word_messages"].to(device)

    def extract_features(self, documents: pa.RecordBatch) -> DeGraphFeatures:
        edges, loop_weights = self.edge_builder.build_edges(
            BatchTokenizer(documents, self.tokenizer)
        )
        return DeGraphFeatures(get_full_text(documents), edges, loop_weights)

    def find_rows_with_features(self, features: DeGraphFeatures) -> NDArray[np.bool_]:
        return find_non_blank_texts(features.texts)

    def compute_logits(self, features: DeGraphFeatures) -> Tensor:
        vectors = self.encoder.embed_texts(features.texts)
        branches = self.network.compute_branch_logits(
            vectors, features.edges, features.loop_weights, self.word_messages
        )
        return mix_branches(branches, self.network.graph_weight, self.head)
