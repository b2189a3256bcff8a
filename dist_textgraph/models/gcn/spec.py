"""The specs of TextGCN and POI GCN, which are one network on different graphs."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from dist_textgraph.kernels import MAX_FUSED_OUTPUT_WIDTH
from dist_textgraph.models.spec import InputSpec, ModelSpec, ResourcePlan

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dist_textgraph.artifacts.model_state import ModelState
    from dist_textgraph.config.model import ModelSettings
    from dist_textgraph.config.settings import Settings
    from dist_textgraph.graph.stored_graph import StoredGraph
    from dist_textgraph.models.scorer import Scorer
    from dist_textgraph.training.context import TrainingContext
    from dist_textgraph.training.learner import Learner
    from dist_textgraph.training.output_head import OutputHead

# docs/gpu.md explains these estimates.
EDGE_COLUMNS_PER_THREAD_SECOND = 5e9
MAX_EFFECTIVE_THREAD_COUNT = 16
EXPECTED_EPOCH_COUNT = 30


class TextGCNSpec(ModelSpec):
    inputs = InputSpec(corpus_graph=True)

    def open_learner(self, context: TrainingContext) -> AbstractContextManager[Learner]:
        from dist_textgraph.models.gcn.engines import open_gcn_learner

        return open_gcn_learner(context)

    def load_scorer(self, state: ModelState, head: OutputHead, device: str) -> Scorer:
        from dist_textgraph.models.gcn.scorer import InductiveGCNScorer

        return InductiveGCNScorer(state, device)

    def plan_resources(self, settings: Settings) -> ResourcePlan:
        is_exact = settings.train.engine == "exact"
        first_hint = "try --engine sampled" if is_exact else "lower train.batch_size"
        return ResourcePlan(
            estimate_memory=partial(_estimate_memory, settings.model),
            estimate_cpu_seconds=partial(_estimate_cpu_seconds, settings),
            out_of_memory_hint=f"{first_hint}, or lower text.max_words or model.hidden",
        )


class PoiGCNSpec(TextGCNSpec):
    defaults = {
        "graph.word_edges": False,
        "graph.name_edges": True,
        "data.places": True,
        "data.test_share": 0.3,
    }


def _estimate_memory(model: ModelSettings, graph: StoredGraph, world_size: int) -> float:
    """Bytes on one worker of the exact engine. docs/scaling.md has the measurements."""
    row_bytes, class_count = 4 * model.hidden, len(graph.classes)
    local_node_count = (graph.word_count + graph.document_count) / world_size
    # A layer that is too wide for the fused projection also stores its dropout mask.
    unfused_layer_count = max(model.layers - 2, 0) + (class_count > MAX_FUSED_OUTPUT_WIDTH)
    # Weights, their best copy, two moments and a gradient; each layer's states and gradient.
    rows_per_node = 5 + 2 * (model.layers - 1 + unfused_layer_count)
    state_bytes = local_node_count * (row_bytes * rows_per_node + 4 * 6 * class_count)
    exchanged_row_count = (
        graph.word_count + graph.document_count / world_size if world_size > 1 else 0
    )
    edge_bytes = 8 * (graph.edge_count + 2 * graph.document_word_edge_count) / world_size
    return state_bytes + 3 * row_bytes * exchanged_row_count + edge_bytes


def _estimate_cpu_seconds(settings: Settings, graph: StoredGraph, thread_count: int) -> float:
    """An epoch's time is proportional to the edge count times the columns that A multiplies."""
    model, epoch_count = settings.model, min(settings.train.epochs, EXPECTED_EPOCH_COUNT)
    column_count = model.hidden * (model.layers - 1) or len(graph.classes)
    rate = EDGE_COLUMNS_PER_THREAD_SECOND * min(thread_count, MAX_EFFECTIVE_THREAD_COUNT)
    return epoch_count * graph.edge_count * column_count / rate
