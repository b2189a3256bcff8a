"""One function for each command. Results go to stdout; progress goes to stderr.

Each function validates its settings before it imports the pipeline, which takes seconds.
"""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import asdict
from typing import Any

from dist_textgraph.cli.formatting import format_explanation, format_run_scores, format_sweep
from dist_textgraph.cli.terminal import print_result
from dist_textgraph.config.file import read_config
from dist_textgraph.config.settings import Overrides
from dist_textgraph.errors import InputError
from dist_textgraph.pipeline.settings_resolution import merge_overrides, validate_overrides

STANDARD_OUTPUT = "-"


def run_train(arguments: Namespace) -> None:
    overrides = _collect_overrides(arguments)
    from dist_textgraph.pipeline.train import train_model

    with _serve_metrics_if_requested(overrides):
        print_result(format_run_scores(train_model(overrides, arguments.out, arguments.overwrite)))
        print_result(f"Predictions, the model and report.html are in {arguments.out}")


def run_build(arguments: Namespace) -> None:
    overrides = _collect_overrides(arguments)
    from dist_textgraph.pipeline.build import build_graph

    with _serve_metrics_if_requested(overrides):
        print_result(f"{arguments.out}: {build_graph(overrides, arguments.out)}")


def run_predict(arguments: Namespace) -> None:
    overrides = _collect_overrides(arguments)
    from dist_textgraph.pipeline.predict import predict_corpus, stream_predictions

    if arguments.out != STANDARD_OUTPUT:
        row_count = predict_corpus(arguments.run, overrides, arguments.out)
        print_result(f"{arguments.out}: {row_count:,} rows")
        return
    with closing(stream_predictions(arguments.run, overrides)) as batches:
        for batch in batches:
            # ASCII JSON is valid in the encoding of any locale.
            print_result("\n".join(map(json.dumps, batch.to_pylist())))


def run_evaluate(arguments: Namespace) -> None:
    overrides = _collect_overrides(arguments)
    from dist_textgraph.pipeline.predict import evaluate_model

    print_result(json.dumps(evaluate_model(arguments.run, overrides), indent=2, ensure_ascii=False))


def run_explain(arguments: Namespace) -> None:
    overrides = _collect_overrides(arguments)
    if arguments.top < 1:
        raise InputError(f"--top must be at least 1, got {arguments.top}")
    from dist_textgraph.inference.explanation import explain_prediction
    from dist_textgraph.pipeline.predict import load_predictor

    predictor = load_predictor(arguments.run, overrides)
    explanation = explain_prediction(predictor, arguments.text, arguments.name, arguments.top)
    explanation = explanation.select_top_words(arguments.top)
    if arguments.json:
        print_result(json.dumps(asdict(explanation), ensure_ascii=False))
    else:
        print_result(format_explanation(explanation))


def run_serve(arguments: Namespace) -> None:
    # A request is too small to gain from more threads.
    overrides = {"execution.threads": 1, **_collect_overrides(arguments)}
    from dist_textgraph.pipeline.predict import load_predictor
    from dist_textgraph.serving.server import run_server

    with suppress(KeyboardInterrupt):  # a server's normal shutdown
        run_server(load_predictor(arguments.run, overrides), arguments.host, arguments.port)


def run_sweep(arguments: Namespace) -> None:
    config = _read_config_flag(arguments)
    sweep_keys = [key for key in config if key.startswith("sweep.")]
    sweep_section = {key.removeprefix("sweep."): config.pop(key) for key in sweep_keys}
    overrides = _collect_overrides(arguments, config)
    from dist_textgraph.pipeline import sweep

    grid = {
        key: [value.strip() for value in values.split(",")]
        for key, values in _parse_assignments("--grid", arguments.grid).items()
    }
    sweep_config = sweep.SweepConfig.from_overrides(sweep_section, arguments.seeds, grid)
    summary = sweep.run_sweep(overrides, sweep_config, arguments.out, arguments.overwrite)
    print_result(format_sweep(summary))


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "train": run_train,
    "build": run_build,
    "predict": run_predict,
    "evaluate": run_evaluate,
    "explain": run_explain,
    "serve": run_serve,
    "sweep": run_sweep,
}


def _read_config_flag(arguments: Namespace) -> dict[str, Any]:
    return read_config(arguments.config) if arguments.config else {}


def _parse_assignments(flag: str, assignments: list[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"{flag} {assignment}: expected SECTION.KEY=VALUE")
        values[key.strip()] = value
    return values


def _collect_overrides(arguments: Namespace, config: Overrides | None = None) -> Overrides:
    """Merge and validate the settings. Flags take precedence over --set, and that over --config."""
    assignments = _parse_assignments("--set", arguments.set)
    overrides = {key: None if value == "null" else value for key, value in assignments.items()}
    flags = vars(arguments).items()
    overrides |= {key: value for key, value in flags if "." in key and value is not None}
    if config is None:
        config = _read_config_flag(arguments)
    overrides = merge_overrides(config, overrides)
    validate_overrides(overrides)
    return overrides


def _serve_metrics_if_requested(overrides: Overrides) -> AbstractContextManager[None]:
    execution = validate_overrides(overrides).execution
    if execution.metrics_port is None:
        return nullcontext()
    from dist_textgraph.monitoring.prometheus import serve_metrics

    address = execution.metrics_host, execution.metrics_port
    return serve_metrics(*address, execution.metrics_linger_seconds)
