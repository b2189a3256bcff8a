"""The type of metrics.json. A model may add keys through `Learner.get_extra_metrics`."""

from typing import NotRequired, TypedDict

from dist_textgraph.evaluation.metrics import HeldOutScores, Scores

MajorityScores = TypedDict(
    "MajorityScores", {"class": str, "val": Scores | None, "test": Scores | None}
)
"""The scores of always predicting `class`, the most frequent class of the training rows."""


class MemberScores(HeldOutScores):
    share: float
    """The member's weight in the blend."""


class TrainingMetrics(HeldOutScores):
    """The entries that the workers compute."""

    model: str
    engine: str | None
    transductive: bool
    """Whether the text of the held-out rows was in the graph."""

    epochs: int
    best_epoch: int
    kernel_backend: NotRequired[str]
    """On a GPU: `triton`, or `reference` if Triton's kernels were unavailable or incorrect."""

    linear: NotRequired[HeldOutScores]
    """The baseline's scores."""

    parts: NotRequired[dict[str, MemberScores]]
    """The scores of a blend's members."""

    truncated: NotRequired[int]
    """The number of documents that exceed the encoder's or MaskGCN's length limit."""

    choices: NotRequired[list[str]]
    """Sentences that describe the model's automatic decisions."""


class RunMetrics(TrainingMetrics):
    """The entries of a finished run."""

    duplicate_test_rows: int
    """The number of test rows whose normalized text is also that of a train or val row."""

    test_without_duplicates: Scores | None
    """The scores on the other test rows. None unless there are test rows of both kinds."""

    calibration_error: float | None
    majority: MajorityScores
    seconds: dict[str, float]
    """The duration of each pipeline stage, and their `total`."""
