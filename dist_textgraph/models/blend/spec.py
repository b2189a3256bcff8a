"""The spec of `auto`, the default model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dist_textgraph.models.encoder.spec import add_encoder_resources
from dist_textgraph.models.gcn.spec import TextGCNSpec
from dist_textgraph.models.spec import InputSpec, ModelSpec, ResourcePlan

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dist_textgraph.artifacts.model_state import ModelState
    from dist_textgraph.config.settings import Settings
    from dist_textgraph.models.scorer import Scorer
    from dist_textgraph.training.context import TrainingContext
    from dist_textgraph.training.learner import Learner
    from dist_textgraph.training.output_head import OutputHead


class BlendSpec(ModelSpec):
    inputs = InputSpec(corpus_graph=True, names="optional", encoder="optional")
    defaults = {
        "text.stop_words": "auto",
        "text.max_phrases": 500_000,
        "graph.name_edges": True,
        "encoder.frozen": True,
        "encoder.pooling": "mean",
    }
    fixed_settings = {"encoder.frozen": True}
    accepts_any_graph = True
    includes_baseline = True

    def open_learner(self, context: TrainingContext) -> AbstractContextManager[Learner]:
        from dist_textgraph.models.blend.learner import open_blend_learner

        return open_blend_learner(context)

    def load_scorer(self, state: ModelState, head: OutputHead, device: str) -> Scorer:
        from dist_textgraph.models.blend.scorer import BlendScorer

        return BlendScorer(state, device)

    def plan_resources(self, settings: Settings) -> ResourcePlan:
        """Plan for the epochs and the encoder. Later members are skipped if they do not fit."""
        plan = TextGCNSpec().plan_resources(settings)
        return add_encoder_resources(plan, settings) if settings.encoder.name else plan
