"""The spec of DeGraph-Net."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dist_textgraph.models.encoder.spec import add_encoder_resources
from dist_textgraph.models.spec import InputSpec, ModelSpec, ResourcePlan

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dist_textgraph.artifacts.model_state import ModelState
    from dist_textgraph.config.settings import Settings
    from dist_textgraph.graph.stored_graph import StoredGraph
    from dist_textgraph.models.scorer import Scorer
    from dist_textgraph.training.context import TrainingContext
    from dist_textgraph.training.learner import Learner
    from dist_textgraph.training.output_head import OutputHead

ASSUMED_ENCODER_WIDTH = 1024


class DeGraphSpec(ModelSpec):
    inputs = InputSpec(corpus_graph=True, encoder="required")
    defaults = {
        "encoder.name": "microsoft/deberta-v3-base",
        "train.epochs": 6,
        "train.patience": 3,
        "train.learning_rate": 1e-3,
        "train.judge_by": "accuracy",
    }
    conditional_defaults = {
        "encoder.frozen": {
            "train.epochs": 200,
            "train.patience": 10,
            "train.learning_rate": 0.01,
            "train.batch_size": 256,
            "train.judge_by": "loss",
        }
    }
    fixed_settings = {"model.layers": 2, "graph.name_edges": False}

    def open_learner(self, context: TrainingContext) -> AbstractContextManager[Learner]:
        from dist_textgraph.models.degraph.learner import open_degraph_learner

        return open_degraph_learner(context)

    def load_scorer(self, state: ModelState, head: OutputHead, device: str) -> Scorer:
        from dist_textgraph.models.degraph.scorer import DeGraphScorer

        return DeGraphScorer(state, head, device)

    def plan_resources(self, settings: Settings) -> ResourcePlan:
        return add_encoder_resources(ResourcePlan(estimate_memory=_estimate_memory), settings)


def _estimate_memory(graph: StoredGraph, world_size: int) -> float:
    """Bytes of the word sums, the bank and the edges, which the sampled engine moves to servers."""
    vector_count = 3 * graph.word_count + 2 * graph.document_count / world_size
    return (
        4 * ASSUMED_ENCODER_WIDTH * vector_count + 8 * graph.document_word_edge_count / world_size
    )
