import json
import sys
from pathlib import Path
from statistics import mean

import pytest

from tests.support.corpora import read_predictions, train_test_model

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(("cluster_type", "worker_count"), [("private", 2), ("both hosts", 5)])
def test_sweep_shares_graphs_and_selects_by_validation_accuracy(
    hosts, tmp_path, tickets, cluster_type, worker_count
):
    out, overrides = tmp_path / "sweep", {"execution.threads": 1, "execution.device": "cpu"}
    with hosts.assert_no_leaks():
        process = hosts.run_command(
            *(sys.executable, "-m", "dist_textgraph", "sweep", "--data", tickets, "--out", out),
            *("--model=textgcn", "--epochs=25", "--seeds=2", f"--workers={worker_count}"),
            *("--grid", "train.learning_rate=1e-9,0.02", "--grid", "graph.window=3,20"),
            *(f"--set={key}={value}" for key, value in overrides.items()),
            env=hosts.no_ray_environment if cluster_type == "private" else {},
        )
    assert process.returncode == 0, process.stderr
    assert len(process.stdout.splitlines()) == 7, process.stdout
    assert len(process.stderr.splitlines()) < 30, process.stderr
    result = json.loads((out / "sweep.json").read_text())
    assert (len(result["points"]), len(list((out / "graphs").iterdir()))) == (4, 2)
    best, runs = result["best"], Path(result["best"]["runs"])
    assert best["settings"]["train.learning_rate"] == "0.02"
    seed_metrics = [json.loads(file.read_text()) for file in runs.glob("seed-*/metrics.json")]
    assert best["val"]["accuracy"]["mean"] == mean(run["val"]["accuracy"] for run in seed_metrics)

    train_test_model(tickets, tmp_path / "alone", best["settings"] | overrides | {"train.seed": 1})
    assert read_predictions(runs / "seed-1") == read_predictions(tmp_path / "alone")
