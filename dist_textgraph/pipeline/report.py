"""The last stage of `train`: analyze the run's files and write report.html."""

from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.corpus.shards import Corpus
from dist_textgraph.evaluation.labels import list_label_names
from dist_textgraph.evaluation.run_metrics import RunMetrics
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.pipeline.fit import FitResult
from dist_textgraph.reporting import label_warnings
from dist_textgraph.reporting.diagnostics import compute_diagnostics, compute_majority_scores
from dist_textgraph.reporting.report import render_report
from dist_textgraph.reporting.run_rows import RunRows


def write_report(
    result: FitResult, run: RunDirectory, graph: StoredGraph, corpus: Corpus | None
) -> RunMetrics:
    """Return the run's metrics, with `seconds` left for the caller to fill."""
    label_names = list_label_names(graph.classes, graph.label_counts)
    run_rows = run.path.call_with_retry(lambda: RunRows.read(run, label_names))
    label_warnings.warn_about_untrained_classes(run_rows)
    label_warnings.warn_about_constant_predictions(run_rows)
    diagnostics = compute_diagnostics(run_rows, graph)
    test = diagnostics if diagnostics and diagnostics.split == "test" else None
    metrics: RunMetrics = {
        **result.metrics,
        "duplicate_test_rows": test.duplicate_count if test else 0,
        "test_without_duplicates": test.scores_without_duplicates if test else None,
        "calibration_error": diagnostics.calibration_error if diagnostics else None,
        "majority": compute_majority_scores(run_rows),
        "seconds": {},
    }
    examples = diagnostics.errors + diagnostics.duplicates if diagnostics else []
    texts = corpus.read_texts([example.row for example in examples]) if corpus else {}
    run.report.write_bytes(render_report(metrics, diagnostics, result.history, graph, texts))
    return metrics
