"""Classification scores, computed from counts that add up over shards and workers."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray


class ClassScores(TypedDict):
    precision: float
    recall: float
    f1: float
    support: int


class Scores(TypedDict):
    """A model's scores on one split."""

    accuracy: float
    macro_f1: float
    rows: int
    per_class: dict[str, ClassScores] | None


class HeldOutScores(TypedDict):
    """A model's scores on the held-out splits. An empty split has None."""

    val: Scores | None
    test: Scores | None


def count_class_predictions(
    y_true: NDArray[np.integer], y_pred: NDArray[np.integer], label_count: int
) -> NDArray[np.int64]:
    """Return (3, label_count) counts of true, predicted and correctly predicted rows."""
    label_sets = (y_true, y_pred, y_true[y_true == y_pred])
    return np.stack([np.bincount(labels, minlength=label_count) for labels in label_sets])


def compute_scores(counts: NDArray[np.int64], label_names: list[str]) -> Scores:
    """Score the result of `count_class_predictions`.

    Macro-F1 averages over the labels that are true or predicted for some row, as in scikit-learn.
    """
    per_class = {
        name: ClassScores(
            precision=correct_count / max(predicted_count, 1),
            recall=correct_count / max(true_count, 1),
            f1=2 * correct_count / (true_count + predicted_count),
            support=true_count,
        )
        for name, (true_count, predicted_count, correct_count) in zip(
            label_names, counts.T.tolist(), strict=True
        )
        if true_count or predicted_count
    }
    row_count, _, total_correct_count = counts.sum(axis=1).tolist()
    return Scores(
        accuracy=total_correct_count / row_count,
        macro_f1=sum(scores["f1"] for scores in per_class.values()) / len(per_class),
        rows=row_count,
        per_class=per_class,
    )
