"""Formats results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dist_textgraph.inference.explanation import Explanation

SCORE_COLUMNS = [(split, score) for split in ("val", "test") for score in ("accuracy", "macro_f1")]
COLUMN_GAP = 3


def format_run_scores(metrics: Mapping[str, Any]) -> str:
    """Tabulate the held-out scores of a run's model, and of its members or its baseline."""
    scores_by_model = {metrics["model"]: metrics}
    scores_by_model |= {f"  {name}": scores for name, scores in metrics.get("parts", {}).items()}
    if "linear" in metrics and "parts" not in metrics:
        scores_by_model["linear"] = metrics["linear"]
    columns = [(split, score) for split, score in SCORE_COLUMNS if metrics[split]]
    notes = list(metrics.get("choices", ()))
    if not columns:
        return "\n".join([*notes, "No rows were held out, so there are no scores."])
    rows = [
        [name, *(f"{scores[split][score]:.2%}" for split, score in columns)]
        for name, scores in scores_by_model.items()
    ]
    if metrics.get("duplicate_test_rows"):  # a format 1 run lacks the key
        notes.append(_describe_duplicates(metrics))
    if metrics["transductive"]:
        notes.append("The held-out rows' text was in the graph. `evaluate` scores unseen text.")
    return "\n".join([_format_table(columns, rows), *notes])


def _describe_duplicates(metrics: Mapping[str, Any]) -> str:
    note = f"{metrics['duplicate_test_rows']:,} test rows repeat the text of a train or val row."
    if scores := metrics["test_without_duplicates"]:
        note += (
            f" On the other {scores['rows']:,}, accuracy is {scores['accuracy']:.2%} "
            f"and macro_f1 is {scores['macro_f1']:.2%}."
        )
    return note


def format_explanation(explanation: "Explanation") -> str:
    predicted_class = explanation.predicted.replace("\n", "\\n")
    header = f"{predicted_class} ({explanation.confidence:.1%})"
    lines = [f"{decrease:8.3f}  {word}" for word, decrease in explanation.words.items()]
    return "\n".join([header, *(lines or ["No single word's deletion lowers that probability."])])


def format_sweep(summary: Mapping[str, Any]) -> str:
    """Tabulate the content of sweep.json."""
    points, best_point = summary["points"], summary["best"]
    columns = [column for column in SCORE_COLUMNS if all(point[column[0]] for point in points)]
    rows = [
        [_format_point(point), *(_format_statistics(point[split][name]) for split, name in columns)]
        for point in points
    ]
    lines = [
        _format_table(columns, rows),
        f"Means and standard deviations over {len(summary['seeds'])} seed(s).",
    ]
    if best_point:
        name = _format_point(best_point)
        lines.append(f"Best by validation accuracy: {name}, in {best_point['runs']}")
    return "\n".join(lines)


def _format_point(point: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in point["settings"].items()) or "as given"


def _format_statistics(statistics: Mapping[str, Any]) -> str:
    mean, deviation = statistics["mean"], statistics["deviation"]
    return f"{100 * mean:.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")


def _format_table(columns: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]]) -> str:
    """Align `rows`, each a name and a cell for each of `columns`, under a header."""
    rows = [["", *map(" ".join, columns)], *rows]
    name_width, *cell_widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    cell_widths = [width + COLUMN_GAP for width in cell_widths]
    return "\n".join(
        name.ljust(name_width) + "".join(map(str.rjust, cells, cell_widths))
        for name, *cells in rows
    )
