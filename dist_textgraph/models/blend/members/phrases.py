"""The `phrases` member: an SVM over terms and bigrams of adjacent terms."""

import pyarrow as pa
from scipy.sparse import hstack

from dist_textgraph.models.blend.members.tf_idf import TfIdfSvmMember
from dist_textgraph.models.linear.features import TfIdfFeatures
from dist_textgraph.models.linear.learner import build_labeled_features
from dist_textgraph.models.linear.spec import estimate_weight_memory
from dist_textgraph.training.context import TrainingContext

MAX_TERMS_PER_PHRASE = 10  # with fewer phrases, the member nearly duplicates an SVM over terms


class PhraseMember(TfIdfSvmMember):
    name = "phrases"
    prior_weight = 0.2
    token_kinds = ("terms", "phrases")

    @classmethod
    def is_applicable(cls, context: TrainingContext) -> bool:
        manifest = context.partition.graph.manifest
        return manifest.n_phrases * MAX_TERMS_PER_PHRASE > manifest.n_terms

    @classmethod
    def estimate_memory(cls, context: TrainingContext) -> float:
        graph = context.partition.graph
        phrase_bytes = estimate_weight_memory(graph, graph.manifest.n_phrases)
        return super().estimate_memory(context) + phrase_bytes

    def build_features(self) -> TfIdfFeatures:
        graph, documents = self.context.partition.graph, self.context.partition.documents
        vocabularies = graph.read_term_vocabulary(), graph.read_phrase_vocabulary()
        tokens = pa.concat_arrays([vocabulary["token"] for vocabulary in vocabularies])
        counts = hstack([documents.read_term_counts(), documents.read_phrase_counts()], "csr")
        return build_labeled_features(self.context, counts, tokens)
