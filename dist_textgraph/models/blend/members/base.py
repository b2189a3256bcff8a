"""`BlendMember` and `MemberScorer`: one model of the blend, in training and in prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.text.batch_tokenizer import BatchTokenizer
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.labels import Split
from dist_textgraph.training.learner import Learner


class MemberScorer(Protocol):
    """Maps new documents to one member's term of the blend's sum. See `Scorer` for threading."""

    def extract_features(self, tokenizer: BatchTokenizer) -> Any:
        """Return the features of `tokenizer.rows`. All members share `tokenizer`."""

    def find_rows_with_features(self, features: Any) -> NDArray[np.bool_]:
        """Return a mask of the documents in which the member knows some feature."""

    def compute_margins(self, features: Any) -> Tensor:
        """Return (documents, classes) margins, multiplied by the member's exported factor."""


class BlendMember(ABC):
    """One worker's shard of a model that scores each document for each class.

    The scores, called margins, may have any scale. They are (local documents, classes) tensors on
    `context.device`. The constructor and all instance methods may run collectives.
    """

    name: ClassVar[str]
    """The member's key in metrics.json, and the prefix of its arrays in a saved model."""

    prior_weight: ClassVar[float]
    """The relative weight toward which the fitted weight is shrunk."""

    is_fallback: ClassVar[bool] = False
    """Whether the member is used when there are too few validation rows to fit weights."""

    unseen_text_factor: ClassVar[float] = 1
    """Multiplies the weight in the saved model, if validation rows overrate the member."""

    is_baseline: ClassVar[bool] = False
    """Whether the member's scores are also reported as the run's baseline."""

    dependencies: ClassVar[tuple[type["BlendMember"], ...]] = ()
    """Earlier members that this one reads. It is skipped if any of them is."""

    def __init__(self, context: TrainingContext, *dependencies: "BlendMember") -> None:
        """Build the features. The arguments after `context` are instances of `dependencies`."""
        self.context = context

    @classmethod
    def is_applicable(cls, context: TrainingContext) -> bool:
        """Return whether the corpus and the settings call for this member, alike on all ranks."""
        return True

    @classmethod
    def estimate_memory(cls, context: TrainingContext) -> float:
        """Return the peak bytes on each worker. With 0, the member is never skipped for memory."""
        return 0

    @abstractmethod
    def fit(self, *splits: Split) -> Tensor:
        """Fit to the labels of `splits`, and return the margins. Dependencies are fitted first."""

    def compute_held_out_margins(self) -> Tensor:
        """Return margins in which no validation row's label was used to score that row."""
        return self.fit(self.context.labels.train)

    def compute_final_margins(self) -> Tensor:
        """Fit the model that is exported, and return its margins. Needs validation rows."""
        return self.fit(self.context.labels.train, self.context.labels.val)

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        """Return a mask of the local documents with a known feature; by default, with any text."""
        return self.context.partition.documents.read_text_hashes() != 0

    @abstractmethod
    def export_state(self, state: ModelState, factor: float) -> None:
        """Add the last fit to `state`, such that its scorer returns `factor` * margins.

        The arrays must include `NAME.weight` or `NAME.factor`, which marks the member as saved.
        """

    @classmethod
    @abstractmethod
    def load_scorer(cls, state: ModelState, device: str) -> MemberScorer:
        """Create the scorer from what `export_state` added."""

    def describe_choices(self) -> Iterable[str]:
        """Return sentences for the run's summary about the member's automatic decisions."""
        return ()

    def get_extra_metrics(self) -> Mapping[str, Any]:
        """Return additional entries for metrics.json."""
        return {}


class EpochMember(BlendMember):
    """A member whose `learner` the training loop drives, with early stopping and checkpoints."""

    def __init__(self, context: TrainingContext, learner: Learner) -> None:
        super().__init__(context)
        self.learner = learner

    @classmethod
    @abstractmethod
    def open_learner(cls, context: TrainingContext) -> AbstractContextManager[Learner]:
        """Create the learner, and hold its resources for the duration of the block."""


def list_saved_member_names(state: ModelState) -> set[str]:
    """Return the names of the members that `export_state` added to `state`."""
    split_keys = (key.partition(".") for key in state.arrays)
    return {name for name, _, suffix in split_keys if suffix in ("weight", "factor")}
