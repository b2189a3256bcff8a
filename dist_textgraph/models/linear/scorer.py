"""Prediction with a saved linear model."""

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.linear.features import TfIdfVectorizer, find_rows_with_terms
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.text.batch_tokenizer import BatchTokenizer


class LinearScorer:
    """logits = X W, for (documents, terms + 1) TF-IDF vectors X and (terms + 1, classes) W."""

    def __init__(self, state: ModelState, device: str) -> None:
        self.vectorizer = TfIdfVectorizer(state.tables["terms"])
        self.tokenizer = state.tokenizer
        self.weight = torch.as_tensor(state.arrays["weight"], device=device)

    def extract_features(self, documents: pa.RecordBatch) -> csr_array:
        terms = BatchTokenizer(documents, self.tokenizer).tokenize_terms()
        return self.vectorizer.build_vectors(terms)

    def find_rows_with_features(self, features: csr_array) -> NDArray[np.bool_]:
        return find_rows_with_terms(features)

    def compute_logits(self, features: csr_array) -> Tensor:
        return SparseMatrix(features, self.weight.device) @ self.weight
