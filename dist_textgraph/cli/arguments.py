"""The command-line grammar. A flag whose `dest` contains a dot assigns that setting."""

from argparse import ArgumentParser
from typing import Any

from dist_textgraph import __version__
from dist_textgraph.models.registry import MODELS

SETTING_FLAGS = {  # flag: (setting key, metavar, help)
    "--data": ("data.path", "PATH", "the corpus: a file, directory, URL or quoted glob"),
    "--val-data": ("data.val_path", "PATH", "rows to use for validation"),
    "--test-data": ("data.test_path", "PATH", "rows to use for testing"),
    "--text-column": ("data.text_column", "NAME", "the column of the text"),
    "--label-column": ("data.label_column", "NAME", "the column of the labels"),
    "--reviews": ("data.reviews_path", "PATH", "reviews to join to the places in --data"),
    "--graph": ("graph.path", "GRAPH", "train on a graph that `build` stored"),
    "--model": ("model.name", "NAME", f"{', '.join(MODELS)} (default: auto)"),
    "--encoder": ("encoder.name", "NAME", "for auto and degraph: a Hugging Face name or directory"),
    "--parser": ("syntax.parser", "PARSER", "for maskgcn: ltp, spacy or none"),
    "--epochs": ("train.epochs", "N", "the maximum number of epochs"),
    "--seed": ("train.seed", "N", "the random seed"),
    "--engine": ("train.engine", "ENGINE", "exact or sampled (default: exact if it fits)"),
    "--workers": ("execution.workers", "N", "the number of workers; more than 1 runs on Ray"),
    "--device": ("execution.device", "DEVICE", "auto, cpu or cuda (default: auto)"),
    "--metrics-port": ("execution.metrics_port", "PORT", "serve Prometheus metrics on loopback"),
}
REPEATABLE_FLAGS = ("--data", "--val-data", "--test-data")
CORPUS_FLAGS = ("--data", "--text-column", "--label-column", "--reviews", "--workers")
MODEL_FLAGS = (*CORPUS_FLAGS, "--val-data", "--test-data", "--model", "--encoder", "--parser")
TRAINING_FLAGS = (*MODEL_FLAGS, "--epochs", "--seed")


def create_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="dist-textgraph", description="Train graph text classifiers.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_training_commands(subparsers)
    _add_inference_commands(subparsers)
    _add_sweep_command(subparsers)
    _add_datasets_command(subparsers)
    return parser


def _add_training_commands(subparsers: Any) -> None:
    train = _add_command(subparsers, "train", "train a model and predict every row")
    _add_setting_flags(train, *TRAINING_FLAGS, "--graph", "--engine", "--metrics-port")
    train.add_argument("--out", required=True, metavar="RUN", help="the run directory")
    train.add_argument("--overwrite", action="store_true", help="replace an existing run")

    build = _add_command(subparsers, "build", "store a corpus's graph, for `train --graph`")
    _add_setting_flags(build, *MODEL_FLAGS, "--metrics-port")
    build.add_argument("--out", required=True, metavar="GRAPH", help="the graph directory")


def _add_inference_commands(subparsers: Any) -> None:
    predict = _add_command(subparsers, "predict", "classify new text with a trained model")
    _add_setting_flags(predict, *CORPUS_FLAGS, "--parser")
    predict.add_argument(
        "--out", required=True, metavar="FILE", help=".parquet, .csv, .jsonl, or - for stdout"
    )

    evaluate = _add_command(subparsers, "evaluate", "score a trained model on new, labelled text")
    _add_setting_flags(evaluate, *CORPUS_FLAGS, "--test-data", "--parser")

    explain = _add_command(subparsers, "explain", "show the words that drove a prediction")
    _add_setting_flags(explain, "--parser")
    explain.add_argument("--text", required=True, help="the document's text")
    explain.add_argument("--name", default="", help="the document's name, if it is a place")
    explain.add_argument("--top", type=int, default=10, metavar="N", help="the number of words")
    explain.add_argument("--json", action="store_true", help="print JSON")

    serve = _add_command(subparsers, "serve", "serve predictions over HTTP")
    _add_setting_flags(serve, "--parser")
    serve.add_argument("--host", default="127.0.0.1", help="the bind address (default: loopback)")
    serve.add_argument("--port", type=int, default=8000, help="0 for a free port (default: 8000)")

    for command in (predict, evaluate, explain, serve):
        command.add_argument("run", metavar="RUN", help="a run directory, or its model directory")


def _add_sweep_command(subparsers: Any) -> None:
    sweep = _add_command(subparsers, "sweep", "train over seeds and a settings grid, on Ray Tune")
    _add_setting_flags(sweep, *TRAINING_FLAGS)
    sweep.add_argument("--out", required=True, metavar="DIRECTORY", help="for the graphs and runs")
    sweep.add_argument("--seeds", metavar="N", help="the number of seeds from --seed (default: 3)")
    sweep.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="SECTION.KEY=A,B",
        help="one setting's values",
    )
    sweep.add_argument("--overwrite", action="store_true", help="replace existing runs")


def _add_datasets_command(subparsers: Any) -> None:
    datasets = _add_command(subparsers, "datasets", "list or download the papers' benchmarks")
    datasets.add_argument("names", nargs="*", metavar="NAME", help="omit to list all datasets")
    datasets.add_argument("--out", metavar="DIRECTORY", help="for NAME.parquet")
    datasets.add_argument("--mirror", metavar="URL", help="a host with the same paths as GitHub")


def _add_command(subparsers: Any, name: str, summary: str) -> ArgumentParser:
    command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.add_argument("--quiet", action="store_true", help="show no progress")
    return command


def _add_setting_flags(command: ArgumentParser, *flags: str) -> None:
    """Add `flags` from `SETTING_FLAGS`, and --device, --config and --set."""
    for flag in (*flags, "--device"):
        key, metavar, help_text = SETTING_FLAGS[flag]
        action = "append" if flag in REPEATABLE_FLAGS else "store"
        command.add_argument(flag, action=action, dest=key, metavar=metavar, help=help_text)
    command.add_argument("--config", metavar="FILE", help="settings in YAML")
    command.add_argument(
        "--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="one setting"
    )
