"""Drawn splits do not depend on the number of workers."""

import pandas as pd
import pytest

from tests.support.corpora import generate_labeled_tickets, train_test_model, write_parquet

pytestmark = pytest.mark.cluster


def train_on_one_and_two_workers(data_path, directory):
    for worker_count in (1, 2):
        overrides = {
            "model.name": "linear",
            "execution.workers": worker_count,
            "execution.device": "cpu",
        }
        train_test_model(data_path, f"{directory}/{worker_count}", overrides)


def test_duplicates_on_different_workers_share_a_split(hosts, tmp_path):
    rows = [{key: row[key] for key in ("text", "label")} for row in generate_labeled_tickets(200)]
    rows += rows[:120]
    data_path = write_parquet(tmp_path / "data.parquet", rows)
    hosts.assert_runs_cleanly(train_on_one_and_two_workers, str(data_path), str(tmp_path))
    expected, actual = (
        pd.read_parquet(tmp_path / name / "splits.parquet")["split"] for name in "12"
    )
    assert actual.equals(expected)
    assert actual.groupby([row["text"] for row in rows]).nunique().max() == 1
    assert set(actual.dropna()) == {"train", "val", "test"}
