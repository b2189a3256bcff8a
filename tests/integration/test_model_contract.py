"""The contract that every registered model satisfies."""

import random
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from dist_textgraph.models.registry import MODELS
from dist_textgraph.pipeline.predict import predict_corpus
from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    create_rows,
    generate_labeled_tickets,
    read_history,
    read_predictions,
    train_test_model,
    write_parquet,
)
from tests.support.encoders import get_degraph_overrides
from tests.support.faults import (
    capture_events,
    count_trained_documents,
    read_losses,
    train_until_interrupted,
)

MIN_ACCURACY = 0.7  # with four classes and 150 training rows


@pytest.fixture(params=MODELS)
def overrides(request, deberta):
    small_model_overrides = {
        "degraph": get_degraph_overrides(deberta),
        "maskgcn": SMALL_MASKGCN_OVERRIDES,
    }
    return small_model_overrides.get(request.param, {"model.name": request.param})


def predict_rows(run, rows, directory):
    data, output_file = (
        write_parquet(directory / "new.parquet", rows),
        directory / "new-predictions.parquet",
    )
    predict_corpus(str(run), {"data.path": str(data)}, str(output_file))
    return pq.read_table(output_file)


def stack_probabilities(table):
    return np.column_stack([table[name] for name in table.column_names[3:]])


@pytest.mark.usefixtures("kernels")
def test_model_learns_and_predicts_every_row_in_order(tmp_path, tickets, overrides):
    metrics = train_test_model(tickets, tmp_path / "run", overrides)
    table, rows = read_predictions(tmp_path / "run"), generate_labeled_tickets(300)
    classes = ["billing", "delivery", "hardware", "login"]
    assert table.column_names == [
        "id",
        "predicted",
        "confidence",
        *(f"prob_{name}" for name in classes),
    ]
    assert table["id"].to_pylist() == [row["id"] for row in rows]
    np.testing.assert_allclose(stack_probabilities(table).sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(stack_probabilities(table).max(axis=1), table["confidence"])
    pairs = zip(rows, table["predicted"].to_pylist(), strict=True)
    is_correct = [
        row["label"] == predicted
        for row, predicted in pairs
        if row["split"] == "test" and row["label"]
    ]
    assert metrics["test"]["accuracy"] == np.mean(is_correct) > MIN_ACCURACY
    assert [line["epoch"] for line in read_history(tmp_path / "run")] == [
        *range(1, metrics["epochs"] + 1)
    ]


def test_seed_determines_predictions(tmp_path, tickets, overrides):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        train_test_model(tickets, tmp_path / name, overrides | {"train.seed": seed})
    assert (
        read_predictions(tmp_path / "a")
        == read_predictions(tmp_path / "b")
        != read_predictions(tmp_path / "c")
    )


@pytest.mark.parametrize("change", ["shuffled", "blank", "unseen"])
def test_predictions_do_not_depend_on_test_labels(tmp_path, tickets, overrides, change):
    rows = generate_labeled_tickets(300)
    test_rows = [row for row in rows if row["split"] == "test"]
    labels = random.Random(0).sample([row["label"] for row in test_rows], len(test_rows))
    for row, shuffled in zip(test_rows, labels, strict=True):
        row["label"] = {"shuffled": shuffled, "blank": "", "unseen": "aardvark"}[change]
    train_test_model(tickets, tmp_path / "true", overrides)
    train_test_model(
        write_parquet(tmp_path / "changed.parquet", rows), tmp_path / "changed", overrides
    )
    assert read_predictions(tmp_path / "true") == read_predictions(tmp_path / "changed")


def test_resumed_run_equals_uninterrupted_run(tmp_path, tickets, overrides):
    with capture_events() as all_events:
        expected_metrics = train_test_model(tickets, tmp_path / "whole", overrides)
    for checkpoint_count in (
        (2,) if overrides["model.name"] == "linear" else (2, 3)
    ):  # linear has one epoch
        train_until_interrupted(tickets, tmp_path / "run", overrides, checkpoint_count)
    with capture_events() as events:
        resumed_metrics = train_test_model(tickets, tmp_path / "run", overrides)
    assert count_trained_documents(events) < count_trained_documents(all_events)
    assert read_predictions(tmp_path / "run") == read_predictions(tmp_path / "whole")
    assert read_losses(tmp_path / "run") == read_losses(tmp_path / "whole")
    assert resumed_metrics | {"seconds": 0} == expected_metrics | {"seconds": 0}


def test_moved_model_reproduces_predictions(tmp_path, tickets, overrides):
    train_test_model(tickets, tmp_path / "run", overrides)
    new_rows = [row for row in generate_labeled_tickets(200, seed=1) if row["label"]]
    expected = predict_rows(tmp_path / "run", new_rows, tmp_path)
    shutil.move(tmp_path / "run" / "model", tmp_path / "moved")
    shutil.rmtree(tmp_path / "run")
    assert predict_rows(tmp_path / "moved", new_rows, tmp_path) == expected
    assert (
        np.mean(expected["predicted"].to_numpy() == [row["label"] for row in new_rows])
        > MIN_ACCURACY
    )


def test_prediction_does_not_depend_on_batch(tmp_path, tickets, overrides):
    train_test_model(tickets, tmp_path / "run", overrides)
    new_rows = [
        {"text": text, "name": text}
        for text in ["refund my invoice", "", "unheard of", "late parcel"]
    ]
    batch_probabilities = stack_probabilities(predict_rows(tmp_path / "run", new_rows, tmp_path))
    single_probabilities = [
        stack_probabilities(predict_rows(tmp_path / "run", [row], tmp_path))[0] for row in new_rows
    ]
    np.testing.assert_allclose(batch_probabilities, single_probabilities, atol=1e-6)
    np.testing.assert_allclose(batch_probabilities.sum(axis=1), 1, atol=1e-5)


def test_model_handles_degenerate_words_and_classes(tmp_path, overrides):
    rows = [row | {"text": f"everywhere {row['text']}"} for row in generate_labeled_tickets(100)]
    rows[1] |= {"text": "everywhere"}
    rows[2] |= {"label": "lonely"}
    rows[3] |= {"label": "only in test"}
    for name, text in [("ubiquitous", "everywhere"), ("empty", "")]:
        rows[4] |= {"text": text}
        metrics = train_test_model(
            write_parquet(tmp_path / "data.parquet", rows), tmp_path / name, overrides
        )
        table = read_predictions(tmp_path / name)
        assert np.isfinite(stack_probabilities(table)).all()
        assert "prob_lonely" in table.column_names
        assert "prob_only in test" not in table.column_names
        assert metrics["test"]["per_class"]["only in test"]["recall"] == 0


def test_model_trains_on_two_rows(tmp_path, overrides):
    data = write_parquet(
        tmp_path / "data.parquet", create_rows(["refund invoice", "late parcel box"])
    )
    metrics = train_test_model(data, tmp_path / "run", overrides)
    assert metrics["val"] is metrics["test"] is None
    assert read_predictions(tmp_path / "run").select(["id", "predicted"]).to_pydict() == {
        "id": ["0", "1"],
        "predicted": ["a", "b"],
    }


def test_model_learns_chinese(tmp_path, overrides):
    topics = ["足球 比赛 冠军 球员 教练".split(), "股票 银行 基金 投资 利率".split()]
    rng = random.Random(0)
    texts = ["今天" + "和".join(rng.sample(topics[index % 2], 3)) for index in range(60)]
    train_test_model(
        write_parquet(tmp_path / "data.parquet", create_rows(texts)), tmp_path / "run", overrides
    )
    predictions = predict_rows(
        tmp_path / "run", create_rows(["教练带领球员夺得冠军", "银行调整了利率"]), tmp_path
    )
    assert predictions["predicted"].to_pylist() == ["a", "b"]
