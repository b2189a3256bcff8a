"""`Diagnostics`: the analysis of a finished run that the report shows. It selects nothing."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.evaluation.calibration import (
    compute_calibration_bins,
    compute_calibration_error,
)
from dist_textgraph.evaluation.metrics import Scores, compute_scores, count_class_predictions
from dist_textgraph.evaluation.run_metrics import MajorityScores
from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.kernels.cpu.string_hash import hash_strings
from dist_textgraph.reporting.run_rows import RunRows
from dist_textgraph.reporting.top_words import find_top_words

MAX_CLASS_COUNT = 60
MAX_EXAMPLE_COUNT = 25
MAX_EXAMPLE_TERM_COUNT = 60


@dataclass(frozen=True)
class Example:
    row: int
    id: str
    label: str
    predicted: str
    confidence: float
    words: str
    """The row's rarest terms, which the report shows if the run has no raw text."""


@dataclass(frozen=True)
class Diagnostics:
    split: str
    """The analyzed split: `test`, or `val` if there are no test rows."""

    calibration_error: float
    classes: list[str]
    """The most frequent classes, to which `confusion` and `top_words` are limited."""

    confusion: list[list[int]]
    """Counts by true and predicted class, with a last row and column for all other classes."""

    top_words: dict[str, list[str]]
    errors: list[Example]
    """The most confident wrong predictions."""

    duplicate_count: int
    """The held-out rows whose normalized text is that of a row that the model was fitted to."""

    duplicates: list[Example]
    scores_without_duplicates: Scores | None
    """None unless some held-out rows are duplicates and some are not."""


def compute_diagnostics(run_rows: RunRows, graph: StoredGraph) -> Diagnostics | None:
    """Analyze the held-out rows of a run on `graph`. Return None if there are none."""
    if len(rows := run_rows.get_rows("test")):
        split, fitted_rows = "test", run_rows.get_rows("train", "val")
    elif len(rows := run_rows.get_rows("val")):
        split, fitted_rows = "val", run_rows.get_rows("train")
    else:
        return None
    y_true, y_pred = run_rows.y_true[rows], run_rows.held_out_y_pred[rows]
    is_correct = y_true == y_pred
    bins = compute_calibration_bins(run_rows.held_out_confidence[rows], is_correct)

    shown_labels, display_indices = _select_frequent_labels(y_true, len(run_rows.label_names))
    classes = [run_rows.label_names[label] for label in shown_labels]
    confusion = np.zeros((len(classes) + 1,) * 2, np.int64)
    np.add.at(confusion, (display_indices[y_true], display_indices[y_pred]), 1)
    top_words = find_top_words(graph, display_indices[run_rows.y_pred], len(classes))

    terms = graph.read_term_vocabulary()["token"]
    hashes = _hash_documents(graph, terms)
    is_duplicate = np.isin(hashes[rows], hashes[fitted_rows]) & (hashes[rows] != 0)
    scores_without_duplicates = None
    if is_duplicate.any() and not is_duplicate.all():
        names = run_rows.label_names
        counts = count_class_predictions(y_true[~is_duplicate], y_pred[~is_duplicate], len(names))
        scores_without_duplicates = compute_scores(counts, names)
    return Diagnostics(
        split=split,
        calibration_error=compute_calibration_error(bins, len(rows)),
        classes=classes,
        confusion=confusion.tolist(),
        top_words=dict(zip(classes, top_words, strict=True)),
        errors=_select_examples(rows[~is_correct], run_rows, graph, terms),
        duplicate_count=int(is_duplicate.sum()),
        duplicates=_select_examples(rows[is_duplicate], run_rows, graph, terms),
        scores_without_duplicates=scores_without_duplicates,
    )


def compute_majority_scores(run_rows: RunRows) -> MajorityScores:
    """Score the classifier that always predicts the training rows' most frequent class."""
    label_names = run_rows.label_names
    train_labels = run_rows.y_true[run_rows.get_rows("train")]
    majority_label = np.bincount(train_labels, minlength=len(label_names)).argmax()

    def score_split(split_name: str) -> Scores | None:
        y_true = run_rows.y_true[run_rows.get_rows(split_name)]
        if not len(y_true):
            return None
        y_pred = np.full_like(y_true, majority_label)
        counts = count_class_predictions(y_true, y_pred, len(label_names))
        return {**compute_scores(counts, label_names), "per_class": None}

    return {
        "class": label_names[majority_label],
        "val": score_split("val"),
        "test": score_split("test"),
    }


def _select_frequent_labels(
    y_true: NDArray[np.int32], label_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the labels to show, and each label's index among them. Others share the next index."""
    support = np.bincount(y_true, minlength=label_count)
    shown_labels = np.sort(np.argsort(-support, kind="stable")[:MAX_CLASS_COUNT])
    display_indices = np.full(label_count, len(shown_labels))
    display_indices[shown_labels] = np.arange(len(shown_labels))
    return shown_labels, display_indices


def _hash_documents(graph: StoredGraph, terms: pa.StringArray) -> NDArray[np.uint64]:
    """Return a hash of each document's text, which is 0 if it has no terms."""
    if not graph.is_legacy:
        return DocumentRange.from_graph(graph).read_text_hashes()
    # A legacy graph stores no hashes, so use the sum of count * hash(term).
    term_hashes, chunk_hashes = hash_strings(terms), []
    for chunk in DocumentRange.from_graph(graph).split_evenly():
        counts = chunk.read_term_counts()
        products = term_hashes[counts.indices] * counts.data.astype(np.uint64)
        chunk_hashes.append(np.diff(np.r_[np.uint64(0), products.cumsum()][counts.indptr]))
    return np.concatenate(chunk_hashes)


def _select_examples(
    rows: NDArray[np.int64], run_rows: RunRows, graph: StoredGraph, terms: pa.StringArray
) -> list[Example]:
    """Describe the `rows` with the highest confidence."""

    def create_example(row: int) -> Example:
        document = DocumentRange(graph, row, row + 1)
        rarest_term_ids = document.read_term_counts().indices[-MAX_EXAMPLE_TERM_COUNT:]
        return Example(
            row=row,
            id=document.read_columns("id")["id"][0].as_py(),
            label=run_rows.label_names[run_rows.y_true[row]],
            predicted=run_rows.label_names[run_rows.held_out_y_pred[row]],
            confidence=float(run_rows.held_out_confidence[row]),
            words=" ".join(terms.take(rarest_term_ids).to_pylist()),
        )

    order = np.argsort(-run_rows.held_out_confidence[rows], kind="stable")
    return [create_example(row) for row in rows[order[:MAX_EXAMPLE_COUNT]].tolist()]
