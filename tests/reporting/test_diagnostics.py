import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.reporting.diagnostics import compute_diagnostics
from dist_textgraph.reporting.run_rows import RunRows
from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import generate_labeled_tickets, train_test_model, write_parquet


@pytest.mark.parametrize(("test_fraction", "split"), [(0.3, "test"), (0, "val")])
def test_finished_run_reproduces_its_scores_and_diagnostics(tmp_path, test_fraction, split):
    corpus = [{key: row[key] for key in ("text", "label")} for row in generate_labeled_tickets(300)]
    overrides = {"model.name": "linear", "data.test_share": test_fraction, "data.val_share": 0.3}
    data_path = write_parquet(tmp_path / "data.parquet", corpus)
    metrics = train_test_model(data_path, tmp_path / "run", overrides)

    splits = pd.read_parquet(tmp_path / "run" / "splits.parquet")
    held_out = splits[splits["split"] == split]
    assert splits["split"].isna().tolist() == [not row["label"] for row in corpus]
    assert splits["predicted"].notna().equals(splits["split"].isin(["val", "test"]))
    assert len(held_out) == metrics[split]["rows"]
    assert (held_out["label"] == held_out["predicted"]).mean() == metrics[split]["accuracy"]

    run = RunDirectory(StoragePath.from_url(tmp_path / "run"))
    graph = StoredGraph.open(run.graph)
    diagnostics = compute_diagnostics(RunRows.read(run, graph.classes), graph)
    expected = confusion_matrix(held_out["label"], held_out["predicted"], labels=graph.classes)
    assert diagnostics.split == split
    assert [row[:-1] for row in diagnostics.confusion[:-1]] == expected.tolist()
    assert diagnostics.calibration_error == metrics["calibration_error"]
