"""One-line warnings about a finished run's classes."""

import logging

import numpy as np

from dist_textgraph.reporting.run_rows import RunRows

MAX_LISTED_CLASS_COUNT = 5

log = logging.getLogger(__name__)


def warn_about_untrained_classes(run_rows: RunRows) -> None:
    """Name the classes that only val or test rows have."""
    names = run_rows.label_names
    train_counts = np.bincount(run_rows.y_true[run_rows.get_rows("train")], minlength=len(names))
    if untrained := [repr(names[index]) for index in np.flatnonzero(train_counts == 0)]:
        log.warning(
            "%d class(es) have no training row: %s%s",
            len(untrained),
            ", ".join(untrained[:MAX_LISTED_CLASS_COUNT]),
            ", ..." if len(untrained) > MAX_LISTED_CLASS_COUNT else "",
        )


def warn_about_constant_predictions(run_rows: RunRows) -> None:
    """Warn if one class is predicted for all rows, or for held-out rows of several classes."""
    rows = run_rows.get_rows("val", "test")
    if len(np.unique(run_rows.y_true[rows])) > 1:
        y_pred, row_kind = run_rows.held_out_y_pred[rows], "held-out rows"
    else:
        y_pred, row_kind = run_rows.y_pred, "rows"
    if (y_pred == y_pred[0]).all():
        log.warning(
            "The model predicts only one class, %r, for all %s %s",
            run_rows.label_names[y_pred[0]],
            f"{len(y_pred):,}",
            row_kind,
        )
