"""The spec of MaskGCN."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING

from dist_textgraph.models.spec import InputSpec, ModelSpec

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dist_textgraph.artifacts.model_state import ModelState
    from dist_textgraph.models.scorer import Scorer
    from dist_textgraph.training.context import TrainingContext
    from dist_textgraph.training.learner import Learner
    from dist_textgraph.training.output_head import OutputHead


class MaskGCNSpec(ModelSpec):
    inputs = InputSpec(syntax=True)
    defaults = {
        "syntax.parser": "ltp",
        "text.max_words": 0,
        "model.hidden": 128,
        "model.dropout": 0.2,
        "train.epochs": 30,
        "train.patience": 2,
        "train.learning_rate": 1e-3,
    }

    def open_learner(self, context: TrainingContext) -> AbstractContextManager[Learner]:
        from dist_textgraph.models.maskgcn.learner import MaskGCNLearner

        return nullcontext(MaskGCNLearner(context))

    def load_scorer(self, state: ModelState, head: OutputHead, device: str) -> Scorer:
        from dist_textgraph.models.maskgcn.scorer import MaskGCNScorer

        return MaskGCNScorer(state, device)

    def should_predict_on_gpu(self, state: ModelState) -> bool:
        return True
