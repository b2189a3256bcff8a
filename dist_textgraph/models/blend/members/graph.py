"""The `graph` member: TextGCN, on either engine."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.blend.members.base import EpochMember, MemberScorer
from dist_textgraph.models.gcn.scorer import InductiveEdges, InductiveGCNScorer
from dist_textgraph.models.gcn.spec import TextGCNSpec
from dist_textgraph.text.batch_tokenizer import BatchTokenizer
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.labels import Split
from dist_textgraph.training.learner import Learner

FACTOR_KEY = "graph.factor"


class GraphMember(EpochMember):
    """The margins are the logits of the best epoch, which was trained on the train split only."""

    name = "graph"
    prior_weight = 0.35
    unseen_text_factor = 0.6  # validation rows are nodes of the graph, and new documents are not

    _logits: Tensor | None = None

    @classmethod
    def open_learner(cls, context: TrainingContext) -> AbstractContextManager[Learner]:
        return TextGCNSpec().open_learner(context)

    def fit(self, *splits: Split) -> Tensor:
        if self._logits is None:
            self.learner.finalize_model()
            context = self.context
            all_rows = torch.arange(len(context.partition.documents), device=context.device)
            self._logits = self.learner.compute_logits(all_rows)
        return self._logits

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        mask = self.learner.find_rows_with_features()
        assert mask is not None
        return mask

    def export_state(self, state: ModelState, factor: float) -> None:
        graph_state = self.learner.export_model()
        state.tables.update(graph_state.tables)
        state.arrays.update(graph_state.arrays)
        state.arrays[FACTOR_KEY] = np.array(factor, np.float32)

    @classmethod
    def load_scorer(cls, state: ModelState, device: str) -> MemberScorer:
        return GraphScorer(state, device)

    def describe_choices(self) -> Iterator[str]:
        graph = self.context.partition.graph
        has_stop_words = graph.manifest.settings["text"]["stop_words"] == "none"
        yield f"The graph {'keeps' if has_stop_words else 'has no'} stop words."
        if graph.manifest.origin.has_names:
            yield (
                f"Names count as text, and {graph.name_word_count:,} of their words join rows. "
                "To ignore a name column, set graph.name_edges=false."
            )

    def get_extra_metrics(self) -> Mapping[str, Any]:
        return self.learner.get_extra_metrics()


class GraphScorer:
    def __init__(self, state: ModelState, device: str) -> None:
        self.scorer = InductiveGCNScorer(state, device)
        self.factor = torch.as_tensor(state.arrays[FACTOR_KEY])

    def extract_features(self, tokenizer: BatchTokenizer) -> InductiveEdges:
        return self.scorer.edge_builder.build_edges(tokenizer)

    def find_rows_with_features(self, features: InductiveEdges) -> NDArray[np.bool_]:
        return self.scorer.find_rows_with_features(features)

    def compute_margins(self, features: InductiveEdges) -> Tensor:
        return self.scorer.compute_logits(features) * self.factor
