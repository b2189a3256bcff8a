"""The base classes of the members that are linear in TF-IDF vectors."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.blend.members.base import BlendMember, MemberScorer
from dist_textgraph.models.linear.features import (
    TfIdfFeatures,
    TfIdfVectorizer,
    find_rows_with_terms,
)
from dist_textgraph.models.linear.learner import create_svm
from dist_textgraph.models.linear.spec import estimate_linear_memory
from dist_textgraph.models.state_dicts import convert_to_arrays
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.text.batch_tokenizer import BatchTokenizer
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.labels import Split


class TfIdfMember(BlendMember):
    """margins = X W, for (documents, features + 1) vectors X and (features + 1, classes) W."""

    token_kinds: Sequence[str] = ("terms",)
    """The kinds of token in the vocabulary, as `BatchTokenizer.tokenize` names them."""

    weight: Tensor
    """W, which `fit` sets."""

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.vocabulary, self.vectors = self.build_features()

    @abstractmethod
    def build_features(self) -> TfIdfFeatures:
        """Return the vocabulary, and the vectors of the local documents."""

    @classmethod
    def estimate_memory(cls, context: TrainingContext) -> float:
        return estimate_linear_memory(context.partition.graph, context.communicator.world_size)

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        return find_rows_with_terms(self.vectors)

    def export_state(self, state: ModelState, factor: float) -> None:
        state.arrays.update(convert_to_arrays({f"{self.name}.weight": self.weight * factor}))
        state.tables[self.name] = self.vocabulary

    @classmethod
    def load_scorer(cls, state: ModelState, device: str) -> MemberScorer:
        weight = torch.as_tensor(state.arrays[f"{cls.name}.weight"], device=device)
        return TfIdfScorer(state.tables[cls.name], cls.token_kinds, weight)


class TfIdfSvmMember(TfIdfMember):
    """A `TfIdfMember` whose weights are those of a `LinearSvm`."""

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.svm = create_svm(context, self.vectors)

    def fit(self, *splits: Split) -> Tensor:
        self.svm.fit(*splits)
        self.weight = self.svm.weight
        return self.svm.compute_margins()


class TfIdfScorer:
    def __init__(
        self, vocabulary: pa.RecordBatch, token_kinds: Sequence[str], weight: Tensor
    ) -> None:
        self.vectorizer = TfIdfVectorizer(vocabulary)
        self.token_kinds, self.weight = token_kinds, weight

    def extract_features(self, tokenizer: BatchTokenizer) -> csr_array:
        return self.vectorizer.build_vectors(*map(tokenizer.tokenize, self.token_kinds))

    def find_rows_with_features(self, features: csr_array) -> NDArray[np.bool_]:
        return find_rows_with_terms(features)

    def compute_margins(self, features: csr_array) -> Tensor:
        return SparseMatrix(features, self.weight.device) @ self.weight
