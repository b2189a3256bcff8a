"""The `train`, `build`, `predict` and `evaluate` commands."""

import csv
import importlib
import io
import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
import yaml

from dist_textgraph.models.blend.members.phrases import PhraseMember
from tests.support.corpora import (
    append_row_numbers,
    create_rows,
    generate_labeled_tickets,
    read_history,
    read_predictions,
    snapshot_directory,
    write_parquet,
)

CONFIG_DIRECTORY = Path(__file__).parents[2] / "configs"


@pytest.fixture
def run(cli, tmp_path, tickets):
    assert cli("train", "--data", tickets, "--out", tmp_path / "run")[0] == 0
    return tmp_path / "run"


def test_train_prints_scores_and_writes_run_directory(cli, tmp_path, tickets):
    exit_status, stdout, stderr = cli(
        "train", "--model=textgcn", "--data", tickets, "--out", tmp_path / "run"
    )
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert exit_status == 0
    assert [line.split()[0] for line in stdout.splitlines()[1:3]] == ["textgcn", "linear"]
    assert f"{metrics['test']['accuracy']:.2%}" in stdout.splitlines()[1]
    assert f"{metrics['linear']['test']['accuracy']:.2%}" in stdout.splitlines()[2]
    assert "Training: done" in stderr
    assert "\r" not in stderr
    assert set(metrics["seconds"]) == {"read", "build", "train", "report", "total"}
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == (
        "config.yaml graph history.jsonl metrics.json model predictions.parquet report.html "
        "run.json splits.parquet".split()
    )


def test_train_stops_early_and_keeps_best_epoch(cli, tmp_path, tickets):
    run = tmp_path / "run"
    cli("train", "--data", tickets, "--out", run, "--set", "train.solved_loss=0")
    losses = [line["val_loss"] for line in read_history(run)]
    best_epoch = losses.index(min(losses)) + 1
    assert len(losses) == best_epoch + 10
    cli(
        "train",
        "--data",
        tickets,
        "--out",
        tmp_path / "best",
        "--epochs",
        best_epoch,
        "--set",
        "train.solved_loss=0",
    )
    assert read_predictions(tmp_path / "best") == read_predictions(run)


def test_saved_config_reproduces_run_from_another_directory(cli, tmp_path, tickets, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("train", "--data", tickets.name, "--out", "a", "--seed", 3, "--set", "graph.window=4")
    monkeypatch.chdir(tmp_path / "a")
    assert cli("train", "--config", "config.yaml", "--out", "../b")[0] == 0
    assert read_predictions(tmp_path / "a") == read_predictions(tmp_path / "b")


def test_stored_graph_gives_same_predictions_and_keeps_its_settings(cli, tmp_path, tickets):
    graph, window_flags = tmp_path / "graph", ("--set", "graph.window=4")
    assert "300 documents" in cli("build", "--data", tickets, "--out", graph, *window_flags)[1]
    cli("train", "--data", tickets, "--out", tmp_path / "direct", *window_flags)
    cli("train", "--graph", graph, "--out", tmp_path / "stored")
    assert read_predictions(tmp_path / "direct") == read_predictions(tmp_path / "stored")
    assert yaml.safe_load((tmp_path / "stored" / "config.yaml").read_text())["graph"]["window"] == 4

    retrain_command = ("train", "--graph", graph, "--out", tmp_path / "again")
    assert "built with graph.window=4" in cli(*retrain_command, "--set", "graph.window=5")[2]
    other_data = write_parquet(tmp_path / "other.parquet", generate_labeled_tickets(50))
    assert "built from other data" in cli(*retrain_command, "--data", other_data)[2]
    assert cli(*retrain_command, "--data", tickets, "--model", "linear")[0] == 0


def test_existing_run_is_replaced_only_with_overwrite(cli, tickets, run):
    (run / "notes.txt").write_text("user file")
    (run / "model" / "notes.txt").write_text("user file")
    snapshot, command = snapshot_directory(run), ("train", "--data", tickets, "--out", run)
    exit_status, stdout, stderr = cli(*command, "--device", "cpu")
    assert (exit_status, "already finished" in stderr, "auto" in stdout) == (0, True, True)
    exit_status, _, stderr = cli(*command, "--seed", 1)
    assert (exit_status, "differs in train.seed" in stderr) == (2, True)
    assert snapshot_directory(run) == snapshot

    assert cli(*command, "--model", "linear", "--overwrite")[0] == 0
    assert (run / "notes.txt").read_text() == "user file"
    names = sorted(path.name for path in (run / "model").iterdir())
    assert names == ["model.json", "notes.txt", "terms.parquet", "weights.safetensors"]


def test_unfinished_run_reuses_its_graph(cli, tickets, run):
    expected = read_predictions(run)
    (run / "metrics.json").unlink()
    exit_status, _, stderr = cli("train", "--data", tickets, "--out", run)
    assert (exit_status, "Reusing the graph" in stderr) == (0, True)
    assert read_predictions(run) == expected


def test_overwrite_refuses_files_not_written_by_a_run(cli, tmp_path, tickets):
    (tmp_path / "config.yaml").write_text("user file")
    exit_status, _, stderr = cli("train", "--data", tickets, "--out", tmp_path, "--overwrite")
    assert (exit_status, "not written by a run" in stderr) == (2, True)
    assert (tmp_path / "config.yaml").read_text() == "user file"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"body,label\nx,a\n", "no column named 'text'"),
        (b"id,text,label\n7,x,a\n7,y,b\n", "the id '7' is repeated"),
        (b"text,label\nx,a\ny,a\n", "only one class, 'a'"),
        (b"text,label,split\nx,a,train\ny,b,test\n", "only one class, 'a'"),
        (b"text,label\nx,\ny,\n", "no labelled rows"),
        (b"text,label,split\nx,a,test\ny,b,val\n", "no labelled rows"),
        (b"text,label\n", "no rows"),
        (b"text,label\n.,a\n-,b\n", "no word is left"),
        (b"text,label\n" + b"".join(b"x,%d\n" % n for n in range(5001)), "over the limit"),
        (b"PAR1 cut short", "arquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_names_the_file_and_preserves_the_run(cli, tmp_path, run, content, message):
    data = tmp_path / ("bad.parquet" if content.startswith(b"PAR1") else "bad.csv")
    data.write_bytes(content)
    snapshot = snapshot_directory(run)
    for output in (run, tmp_path / "new"):
        exit_status, _, stderr = cli("train", "--data", data, "--out", output, "--overwrite")
        assert exit_status == 2
        assert stderr.splitlines()[-1].startswith(f"error: {data}")
        assert message in stderr
    assert snapshot_directory(run) == snapshot
    assert not (tmp_path / "new").exists()


def test_ids_are_validated_across_files(cli, tmp_path):
    rows, command = (
        generate_labeled_tickets(20),
        ("train", "--data", tmp_path / "data", "--out", tmp_path),
    )
    first_file = write_parquet(tmp_path / "data" / "a.parquet", rows[:11])
    second_file = write_parquet(tmp_path / "data" / "b.parquet", rows[10:])
    assert f"{first_file} and {second_file}: the id '0010' is repeated" in cli(*command)[2]
    write_parquet(second_file, [{"text": "x"}])
    assert f"{second_file}: it has no id column" in cli(*command)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set graph.windw=5", "Did you mean graph.window?"),
        ("--set model.epochs=5", "Did you mean train.epochs?"),
        ("--set model.dropout=1", "model.dropout=1: Input should be less than 1"),
        ("--set seed", "expected SECTION.KEY=VALUE"),
        ("--epochs many", "train.epochs=many"),
        ("--set text.max_words=0", "leaves the graph no words"),
        ("--parser spacy", "is for --model maskgcn"),
        ("--model bert", "must be one of auto, textgcn"),
        ("--config missing.yaml", "missing.yaml"),
        ("", "pass --data"),
    ],
)
def test_invalid_settings_fail_before_any_output(cli, tmp_path, arguments, message):
    exit_status, _, stderr = cli("train", "--out", tmp_path / "run", *arguments.split())
    assert (exit_status, message in stderr) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_missing_cuda_device_is_an_input_error(cli, tmp_path, tickets):
    exit_status, _, stderr = cli(
        "train", "--data", tickets, "--out", tmp_path / "run", "--device", "cuda"
    )
    assert (exit_status, "no CUDA device" in stderr) == (2, True)


def test_non_finite_loss_exits_with_status_1(cli, tmp_path, tickets):
    command = ("train", "--data", tickets, "--out", tmp_path / "run")
    exit_status, _, stderr = cli(*command, "--set", "train.learning_rate=1e30")
    assert (exit_status, "not finite" in stderr) == (1, True)
    assert not (tmp_path / "run" / "metrics.json").exists()


def test_evaluate_agrees_with_predict(cli, tmp_path, tickets, run):
    rows = [
        {"text": row["text"], "label": row["label"]}
        for row in generate_labeled_tickets(200, seed=1)
    ]
    rows[1]["label"] = "never seen"
    new_data = write_parquet(tmp_path / "new.parquet", rows)
    cli("predict", run, "--data", new_data, "--out", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.schema == read_predictions(run).schema
    pairs = zip(rows, table["predicted"].to_pylist(), strict=True)
    is_correct = [row["label"] == predicted for row, predicted in pairs if row["label"]]
    scores = json.loads(cli("evaluate", run, "--data", new_data)[1])
    assert (scores["rows"], scores["accuracy"]) == (
        len(is_correct),
        sum(is_correct) / len(is_correct),
    )

    _, stdout, stderr = cli("evaluate", run, "--data", tickets)
    assert json.loads(stdout)["rows"] == 80
    assert "not unseen" in stderr


def test_predict_accepts_training_columns_and_escapes_csv_formulas(cli, tmp_path):
    rows = [{"body": row["text"], "label": row["label"]} for row in generate_labeled_tickets(99)]
    data, output = write_parquet(tmp_path / "data.parquet", rows), tmp_path / "out.csv"
    cli("train", "--data", data, "--out", tmp_path / "run", "--set", "data.text_column=body")
    for column in ("body", "text"):
        new_data = [
            {"id": row_id, column: "refund", "split": "?"} for row_id in ("=1+1", "-b0", "001")
        ]
        new_data = write_parquet(tmp_path / "new.parquet", new_data)
        assert cli("predict", tmp_path / "run", "--data", new_data, "--out", output)[0] == 0
        output_rows = list(csv.DictReader(output.read_text().splitlines()))
        assert [row["id"] for row in output_rows] == ["'=1+1", "-b0", "001"]
        assert output_rows[0]["predicted"] == "billing"


def test_predict_rejects_invalid_output_and_invalid_model(cli, tmp_path, tickets, run):
    def predict_and_get_error(run, output):
        exit_status, _, stderr = cli("predict", run, "--data", tickets, "--out", output)
        assert exit_status == 2
        return stderr

    output = tmp_path / "out.jsonl"
    assert "part of the input" in predict_and_get_error(run, tickets)
    assert "must end in" in predict_and_get_error(run, tmp_path / "out.docx")
    assert "no trained model" in predict_and_get_error(tmp_path, output)
    (run / "model" / "weights.safetensors").write_bytes(b"")
    assert "damaged" in predict_and_get_error(run, output)
    (run / "model" / "model.json").write_text('{"format_version": 99}')
    assert "newer" in predict_and_get_error(run, output)
    assert not output.exists()


def test_train_accepts_fsspec_urls(cli, tickets, run):
    import fsspec

    file_system = fsspec.filesystem("memory")
    file_system.pipe("/cli/data.parquet", tickets.read_bytes())
    assert cli("train", "--data", "memory://cli/*.parquet", "--out", "memory://cli/run")[0] == 0
    assert pq.read_table(file_system.open("/cli/run/predictions.parquet")) == read_predictions(run)
    file_system.rm("/cli", recursive=True)


@pytest.mark.parametrize(
    "config", sorted(CONFIG_DIRECTORY.glob("*.yaml")), ids=lambda path: path.stem
)
def test_bundled_config_trains(cli, tmp_path, deberta, config):
    rows = [
        row | {"text": f"{row['text']} rare{index % 60}"}
        for index, row in enumerate(generate_labeled_tickets(300))
    ]
    tickets = write_parquet(tmp_path / "tickets.parquet", rows)
    command = ("train", "--data", tickets, "--out", tmp_path / "run", "--epochs", 2)
    required_flags = {"degraph": ("--encoder", deberta), "maskgcn": ("--parser", "none")}
    assert (
        cli(*command, *required_flags.get(config.name.split("-")[0], ()), "--config", config)[0]
        == 0
    )
    saved_config = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    overridden_keys = {"train.epochs", "encoder.name"}
    for section, values in yaml.safe_load(config.read_text()).items():
        preserved_keys = {key for key in values if values[key] == saved_config[section][key]}
        assert {f"{section}.{key}" for key in values.keys() - preserved_keys} <= overridden_keys


def test_help_does_not_import_slow_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "dist_textgraph.train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--overwrite" in result.stdout
    assert not imported & {"numpy", "pyarrow", "pydantic", "torch"}


def test_single_worker_runs_without_ray_or_dgl_and_shows_progress_bars(tmp_path, tickets):
    program = (
        "import sys; sys.modules.update(ray=None, dgl=None);"
        "from dist_textgraph.cli import run; sys.exit(run())"
    )
    command = [sys.executable, "-c", program, "train", "--data", tickets, "--out", tmp_path / "run"]
    reader_descriptor, terminal_descriptor = pty.openpty()
    termios.tcsetwinsize(terminal_descriptor, (24, 100))
    with subprocess.Popen(command, stderr=terminal_descriptor, stdout=subprocess.DEVNULL) as job:
        os.close(terminal_descriptor)
        terminal_output = b""
        with suppress(OSError):  # Linux raises EIO once the terminal is closed
            while chunk := os.read(reader_descriptor, 4096):
                terminal_output += chunk
    os.close(reader_descriptor)
    assert job.returncode == 0
    assert b"Training:   0%|" in terminal_output


def test_train_stops_at_solved_loss(cli, tmp_path):
    rows = create_rows(append_row_numbers(["good fine", "bad poor"] * 50))
    data = write_parquet(tmp_path / "data.parquet", rows)
    cli("train", "--model=textgcn", "--data", data, "--out", tmp_path / "run")
    *earlier_losses, last_loss = (
        max(line["train_loss"], line["val_loss"]) for line in read_history(tmp_path / "run")
    )
    assert last_loss < 0.1 <= min(earlier_losses)


def test_model_flag_overrides_config_and_must_match_graph(cli, tmp_path, tickets, run):
    def train_and_read_graph_settings(output, *arguments):
        assert cli("train", "--out", tmp_path / output, "--epochs", 1, *arguments)[0] == 0
        config = yaml.safe_load((tmp_path / output / "config.yaml").read_text())
        return config["model"]["name"], config["graph"]["name_edges"], config["graph"]["word_edges"]

    poi_settings, graph_flags = ("poi", True, False), ("--graph", tmp_path / "a" / "graph")
    assert (
        train_and_read_graph_settings("a", "--config", run / "config.yaml", "--model", "poi")
        == poi_settings
    )
    assert train_and_read_graph_settings("b", *graph_flags) == poi_settings
    assert (
        "was built with"
        in cli("train", *graph_flags, "--model", "textgcn", "--out", tmp_path / "c")[2]
    )


def test_conflicting_output_directory_exits_with_status_2(cli, tmp_path, tickets):
    cli("build", "--data", tickets, "--out", tmp_path / "proj" / "graph", "--model", "poi")
    snapshot = snapshot_directory(tmp_path)
    for data, output, message in [
        (tickets, tmp_path / "proj", "holds another graph"),
        (tickets, tickets / "run", "Not a directory"),
        (tmp_path, tmp_path, "is an input"),
    ]:
        exit_status, _, stderr = cli("train", "--data", data, "--out", output)
        assert (exit_status, message in stderr) == (2, True), stderr
    assert snapshot_directory(tmp_path) == snapshot


def test_baseline_is_skipped_when_it_exceeds_memory(cli, tmp_path, tickets, monkeypatch):
    monkeypatch.setattr("dist_textgraph.pipeline.planning.USABLE_MEMORY_FRACTION", 0)
    exit_status, stdout, stderr = cli(
        "train", "--data", tickets, "--out", tmp_path / "run", "--engine", "exact"
    )
    assert (exit_status, "linear " in stdout, "Skipping the linear model" in stderr) == (
        0,
        False,
        True,
    )


def test_auto_skips_member_that_exceeds_memory(cli, tmp_path, tickets, monkeypatch):
    monkeypatch.setattr(PhraseMember, "estimate_memory", lambda context: 1e18)
    exit_status, _, stderr = cli("train", "--data", tickets, "--out", tmp_path / "run")
    members = json.loads((tmp_path / "run" / "metrics.json").read_text())["parts"]
    assert (exit_status, "Skipping the phrases model" in stderr, list(members)) == (
        0,
        True,
        ["graph", "linear"],
    )


@pytest.mark.parametrize("library", ["torch", "numpy"])
def test_out_of_memory_is_reported_without_traceback(cli, tmp_path, tickets, monkeypatch, library):
    allocate = importlib.import_module(library).empty
    monkeypatch.setattr(
        "dist_textgraph.pipeline.training_job.run_training_loop", lambda *_: allocate(2**50)
    )
    exit_status, _, stderr = cli("train", "--data", tickets, "--out", tmp_path / "run")
    assert (exit_status, "error: memory ran out: add --workers" in stderr) == (1, True)


def test_corpus_without_text_is_rejected(cli, tmp_path):
    data = write_parquet(tmp_path / "data.parquet", create_rows([""] * 4))
    exit_status, _, stderr = cli(
        "train", "--model", "linear", "--data", data, "--out", tmp_path / "run"
    )
    assert (exit_status, "no row has any text" in stderr) == (2, True)


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_predict_refuses_output_linked_to_input(cli, tmp_path, tickets, auto_run, create_link):
    link, content = tmp_path / "link.parquet", tickets.read_bytes()
    create_link(link, tickets)
    (tmp_path / "alias").symlink_to(tmp_path)
    for data, output in [(link, tickets), (tickets, link), (link, tmp_path / "alias" / link.name)]:
        exit_status, _, stderr = cli("predict", auto_run, "--data", data, "--out", output)
        assert (exit_status, "part of the input" in stderr) == (2, True)
    assert link.read_bytes() == tickets.read_bytes() == content


def test_predict_reads_lines_from_file_or_stdin_and_writes_stdout(
    cli, tmp_path, auto_run, monkeypatch
):
    content = b"refund my invoice, please\nlate parcel\n"
    (tmp_path / "new.txt").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for data in (tmp_path / "new.txt", "-"):
        stdout = cli("predict", auto_run, "--data", data, "--out", "-")[1]
        rows = [json.loads(line) for line in stdout.splitlines()]
        assert [row["predicted"] for row in rows] == ["billing", "delivery"]


def test_data_and_column_flags_select_files_and_splits(cli, tmp_path):
    rows = [{"body": text, "topic": text[0]} for text in ["good fine", "bad poor"]]
    flags = ["--text-column=body", "--label-column=topic"]
    for index, flag in enumerate(["--data", "--data", "--val-data", "--test-data"], start=1):
        flags += [flag, write_parquet(tmp_path / f"{index}.parquet", rows * index)]
    run, output = tmp_path / "run", tmp_path / "new.csv"
    assert cli("train", "--model=linear", *flags, "--out", run)[0] == 0
    metrics = json.loads((run / "metrics.json").read_text())
    assert (len(read_predictions(run)), metrics["val"]["rows"], metrics["test"]["rows"]) == (
        20,
        6,
        8,
    )
    assert "6 rows" in cli("predict", run, "--config", run / "config.yaml", "--out", output)[1]

    data = write_parquet(tmp_path / "upper.parquet", [{"body": "good fine", "topic": "G"}])
    assert json.loads(cli("evaluate", run, "--data", data)[1])["accuracy"] == 1
