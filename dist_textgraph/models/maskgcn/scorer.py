"""Prediction with a saved MaskGCN."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.maskgcn.network import MaskGCN
from dist_textgraph.models.maskgcn.sentence_batch import (
    encode_sentences,
    find_rows_with_known_characters,
)
from dist_textgraph.models.state_dicts import convert_to_tensors
from dist_textgraph.text.batch_tokenizer import get_full_text
from dist_textgraph.text.sentences import SentenceReader, warn_if_truncated
from dist_textgraph.text.vocabulary_index import VocabularyIndex


class MaskGCNScorer:
    def __init__(self, state: ModelState, device: str) -> None:
        assert state.syntax
        self.reader = SentenceReader(state.syntax, state.tokenizer)
        self.vocabulary = VocabularyIndex(state.tables["tokens"]["token"])
        tensors = convert_to_tensors(state.arrays)
        self.network = MaskGCN(state.settings, tensors["table.weight"], len(state.classes))
        self.network.load_state_dict(tensors)
        self.network.to(device)

    def extract_features(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        sentences = self.reader.read_sentences(get_full_text(documents))
        warn_if_truncated(
            sentences["truncated"].true_count, len(sentences), self.reader.max_characters
        )
        return encode_sentences(sentences, self.vocabulary)

    def find_rows_with_features(self, features: pa.RecordBatch) -> NDArray[np.bool_]:
        return find_rows_with_known_characters(features)

    def compute_logits(self, features: pa.RecordBatch) -> Tensor:
        return self.network.compute_logits(features)
