"""`ModelSpec`: everything that the pipeline knows about a model.

`--help` imports every spec, so a spec module imports its learner, its scorer and any library
inside the method that needs them.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from dist_textgraph.distributed.auxiliary_workers import NO_AUXILIARY_WORKERS, AuxiliaryWorkerSpec

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from contextlib import AbstractContextManager

    from dist_textgraph.artifacts.model_state import ModelState
    from dist_textgraph.config.settings import Settings
    from dist_textgraph.config.train import Engine
    from dist_textgraph.graph.stored_graph import StoredGraph
    from dist_textgraph.models.scorer import Scorer
    from dist_textgraph.training.context import TrainingContext
    from dist_textgraph.training.learner import Learner
    from dist_textgraph.training.output_head import OutputHead


@dataclass(frozen=True, kw_only=True)
class InputSpec:
    """The parts of a stored graph that a model reads, besides term counts and labels."""

    corpus_graph: bool = False
    """An engine trains the model on the word-document graph, which includes the test rows."""

    names: Literal["required", "optional"] = "required"
    """Whether the corpus must have a name column when `graph.name_edges` is set."""

    encoder: Literal["required", "optional", "unused"] = "unused"
    """Whether a pretrained encoder reads the raw text."""

    syntax: bool = False
    """The model reads each document as parsed words."""


@dataclass(frozen=True, kw_only=True)
class ResourcePlan:
    """The memory and the auxiliary workers that a model needs with given settings."""

    estimate_memory: Callable[[StoredGraph, int], float] = lambda graph, world_size: 0
    """Peak bytes on each of `world_size` workers, with the exact engine where there is a choice."""

    estimate_cpu_seconds: Callable[[StoredGraph, int], float] = lambda graph, thread_count: math.inf
    """A low estimate of one CPU worker's time for the part of training that a GPU accelerates.

    `execution.device=auto` uses a GPU only if this exceeds the GPU's start-up time.
    """

    out_of_memory_hint: str = "lower train.batch_size"
    """The settings to suggest, besides more workers, when training runs out of memory."""

    auxiliary_workers: AuxiliaryWorkerSpec = NO_AUXILIARY_WORKERS


class ModelSpec(ABC):
    """A model's inputs, default settings and resources, and the factory of its learner and scorer.

    Settings are named `section.key`.
    """

    inputs = InputSpec()

    defaults: Mapping[str, Any] = {}
    """The settings whose default differs for this model."""

    conditional_defaults: Mapping[str, Mapping[str, Any]] = {}
    """For a boolean setting, further defaults that apply when it is true."""

    fixed_settings: Mapping[str, Any] = {}
    """The settings that this model supports with one value only."""

    accepts_any_graph = False
    """Whether a stored graph's settings take precedence over `defaults`."""

    includes_baseline = False
    """Whether training already fits the linear model that every run is compared with."""

    @abstractmethod
    def open_learner(self, context: TrainingContext) -> AbstractContextManager[Learner]:
        """Create one worker's learner, and hold its resources for the duration of the block."""

    @abstractmethod
    def load_scorer(self, state: ModelState, head: OutputHead, device: str) -> Scorer:
        """Create the scorer of a model that `Learner.export_model` exported."""

    def plan_resources(self, settings: Settings) -> ResourcePlan:
        return ResourcePlan()

    def should_predict_on_gpu(self, state: ModelState) -> bool:
        """Return whether `execution.device=auto` gives the scorer a GPU, if there is one.

        Without a deep network, tokenization dominates, and a GPU would only add its start-up time.
        """
        return bool(state.encoder)

    def get_engine(self, settings: Settings) -> Engine | None:
        """Return `train.engine`, or None for a model that does not train on the corpus graph."""
        return settings.train.engine if self.inputs.corpus_graph else None

    @property
    def default_keys(self) -> set[str]:
        """The settings in `defaults` or `conditional_defaults`."""
        return set(self.defaults).union(*self.conditional_defaults.values())
