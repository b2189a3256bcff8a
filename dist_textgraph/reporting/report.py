"""`report.html`: a single page with no scripts and no external resources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2

from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.monitoring.events import EpochEvent
from dist_textgraph.reporting.diagnostics import Diagnostics

PLOT_WIDTH, PLOT_HEIGHT = 400, 180
LOSS_FIELDS = {"training": "train_loss", "validation": "val_loss"}
SCORE_FIELDS = {"accuracy": "val_accuracy", "macro-F1": "val_macro_f1"}


@dataclass(frozen=True)
class Chart:
    title: str
    min_label: str
    max_label: str
    epoch_count: int
    lines: dict[str, str]
    """The `points` attribute of each series' SVG polyline."""


def render_report(
    metrics: RunMetrics,
    diagnostics: Diagnostics | None,
    history: Sequence[EpochEvent],
    graph: StoredGraph,
    texts: Mapping[int, str],
) -> bytes:
    """`texts` maps the rows of the diagnostics' examples to their raw text, if it is available."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dist_textgraph", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.2%}".format, "count": "{:,}".format}
    charts = [
        _create_chart("Loss", LOSS_FIELDS, ".3f", history),
        _create_chart("Validation", SCORE_FIELDS, ".1%", history),
    ]
    page = environment.get_template("report.html").render(
        metrics=metrics,
        diagnostics=diagnostics,
        graph=graph,
        texts=texts,
        charts=filter(None, charts),
        width=PLOT_WIDTH,
        height=PLOT_HEIGHT,
    )
    return page.encode()


def _create_chart(
    title: str, fields: dict[str, str], format_spec: str, history: Sequence[EpochEvent]
) -> Chart | None:
    """Plot the `fields` of `history`, keyed by legend name. None if there is nothing to plot."""
    series = {name: [getattr(epoch, field) for epoch in history] for name, field in fields.items()}
    series = {name: values for name, values in series.items() if None not in values}
    if len(history) < 2 or not series:
        return None
    y_min, y_max = min(map(min, series.values())), max(map(max, series.values()))
    x_scale, y_scale = PLOT_WIDTH / (len(history) - 1), PLOT_HEIGHT / ((y_max - y_min) or 1)
    lines = {
        name: " ".join(
            f"{index * x_scale:.1f},{(y_max - value) * y_scale:.1f}"
            for index, value in enumerate(values)
        )
        for name, values in series.items()
    }
    return Chart(title, format(y_min, format_spec), format(y_max, format_spec), len(history), lines)
