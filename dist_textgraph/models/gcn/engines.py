"""The choice between the exact and the sampled engine."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from dist_textgraph.kernels.selection import verify_layer_kernels
from dist_textgraph.kernels.verification import LayerShape
from dist_textgraph.models.gcn.exact_learner import ExactLearner
from dist_textgraph.models.gcn.sampled_learner import SampledLearner
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import Learner


@contextmanager
def open_gcn_learner(context: TrainingContext) -> Iterator[Learner]:
    """Yield the learner of `train.engine`, with the graph servers running if it needs them."""
    model, class_count = context.model, len(context.labels.classes)
    for width in {class_count, model.hidden} if model.layers > 2 else {class_count}:
        verify_layer_kernels(context.device, LayerShape(model.hidden, width, model.dropout))
    if context.train.engine != "sampled":
        yield ExactLearner(context)
        return
    with context.open_sampler() as sampler, tempfile.TemporaryFile() as snapshot_file:
        yield SampledLearner(context, sampler, snapshot_file)
