"""The `encoder` member: an SVM over the document embeddings of a frozen pretrained encoder.

transformers takes seconds to import, so the encoder's modules are imported only if they are used.
"""

from contextlib import closing

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize, pad

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.blend.members.base import BlendMember, MemberScorer
from dist_textgraph.models.linear.learner import create_svm
from dist_textgraph.models.state_dicts import convert_to_arrays
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.text.batch_tokenizer import BatchTokenizer, find_non_blank_texts, get_full_text
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.labels import Split

WEIGHT_KEY, CENTER_KEY = "encoder.weight", "encoder.centre"


class EncoderMember(BlendMember):
    name = "encoder"
    prior_weight = 0.45
    is_fallback = True

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        embeddings = self._embed_documents()
        local_sum = embeddings.sum(dim=0, dtype=torch.float64).to(context.device)
        global_sum = context.communicator.all_reduce(local_sum)
        self._center = (global_sum / context.partition.graph.document_count).float().cpu()
        self._svm = create_svm(context, build_embedding_vectors(embeddings, self._center))

    @classmethod
    def is_applicable(cls, context: TrainingContext) -> bool:
        return bool(context.encoder.name)

    def _embed_documents(self) -> Tensor:
        """Return the (local documents, width) embeddings, on the CPU."""
        from dist_textgraph.models.encoder.refresh import BankRefresher, split_into_shards
        from dist_textgraph.models.encoder.version import EncoderVersion

        context, partition = self.context, self.context.partition
        self._version = EncoderVersion(context.checkpoint_directory, 0)
        with (
            context.open_auxiliary_workers() as actors,
            closing(BankRefresher(partition.graph, context.controller, actors)) as refresher,
        ):
            refresher.build_bank(self._version)
        shards = list(map(self._version.read_vectors, split_into_shards(partition.documents)))
        local_width = shards[0].shape[1] if shards else 0  # a worker may have no documents
        width = int(context.communicator.all_gather_counts(local_width).max())
        return torch.cat([torch.empty(0, width), *shards])

    def fit(self, *splits: Split) -> Tensor:
        self._svm.fit(*splits)
        return self._svm.compute_margins()

    def export_state(self, state: ModelState, factor: float) -> None:
        tensors = {WEIGHT_KEY: self._svm.weight * factor, CENTER_KEY: self._center}
        state.arrays.update(convert_to_arrays(tensors))
        if self.context.communicator.rank == 0:
            state.encoder.update(self._version.read_files())

    @classmethod
    def load_scorer(cls, state: ModelState, device: str) -> MemberScorer:
        return EncoderScorer(state, device)


class EncoderScorer:
    def __init__(self, state: ModelState, device: str) -> None:
        from dist_textgraph.models.encoder.network import Encoder

        self.encoder = Encoder.from_files(state.encoder).to(device)
        self.center = torch.as_tensor(state.arrays[CENTER_KEY])
        self.weight = torch.as_tensor(state.arrays[WEIGHT_KEY], device=device)

    def extract_features(self, tokenizer: BatchTokenizer) -> pa.StringArray:
        return get_full_text(tokenizer.rows)

    def find_rows_with_features(self, features: pa.StringArray) -> NDArray[np.bool_]:
        return find_non_blank_texts(features)

    def compute_margins(self, features: pa.StringArray) -> Tensor:
        vectors = build_embedding_vectors(self.encoder.embed_texts(features).cpu(), self.center)
        return SparseMatrix(vectors, self.weight.device) @ self.weight


def build_embedding_vectors(embeddings: Tensor, center: Tensor) -> csr_array:
    """Return the L2-normalized rows of `embeddings - center`, each followed by a bias feature."""
    return csr_array(pad(normalize(embeddings - center), (0, 1), value=1).numpy())
