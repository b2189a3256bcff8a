"""The spec of the linear model."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING

from dist_textgraph.models.spec import ModelSpec, ResourcePlan

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dist_textgraph.artifacts.model_state import ModelState
    from dist_textgraph.config.settings import Settings
    from dist_textgraph.graph.stored_graph import StoredGraph
    from dist_textgraph.models.scorer import Scorer
    from dist_textgraph.training.context import TrainingContext
    from dist_textgraph.training.learner import Learner
    from dist_textgraph.training.output_head import OutputHead

WEIGHT_COPY_COUNT = 4  # the peak, while solving or saving


class LinearSpec(ModelSpec):
    defaults = {"text.max_words": 0}
    includes_baseline = True

    def open_learner(self, context: TrainingContext) -> AbstractContextManager[Learner]:
        from dist_textgraph.models.linear.learner import LinearLearner

        return nullcontext(LinearLearner(context))

    def load_scorer(self, state: ModelState, head: OutputHead, device: str) -> Scorer:
        from dist_textgraph.models.linear.scorer import LinearScorer

        return LinearScorer(state, device)

    def plan_resources(self, settings: Settings) -> ResourcePlan:
        return ResourcePlan(
            estimate_memory=estimate_linear_memory,
            estimate_cpu_seconds=lambda graph, thread_count: 0,  # coordinate descent uses no GPU
            out_of_memory_hint="lower text.max_terms",
        )


def estimate_linear_memory(graph: StoredGraph, world_size: int) -> float:
    """Bytes on one worker for an SVM over the graph's terms."""
    row_bytes = 4 * len(graph.classes)
    # Five copies of 8-byte entries. A document has up to twice as many terms as words.
    feature_bytes = 5 * 8 * 2 * graph.document_word_edge_count
    document_bytes = (6 * row_bytes * graph.document_count + feature_bytes) / world_size
    return document_bytes + estimate_weight_memory(graph, graph.manifest.n_terms)


def estimate_weight_memory(graph: StoredGraph, feature_count: int) -> float:
    """Bytes on each worker for the replicated weights of `feature_count` features."""
    return WEIGHT_COPY_COUNT * 4 * len(graph.classes) * feature_count
