import json

import pyarrow.parquet as pq

from tests.support.corpora import generate_labeled_tickets, read_predictions, write_parquet


def test_separate_reviews_train_like_one_table_and_names_alone_predict(cli, tmp_path, tickets):
    places = generate_labeled_tickets(300)
    reviews = [{"place_id": place["id"], "text": place.pop("text")} for place in places]
    input_flags = (
        *("--data", write_parquet(tmp_path / "places.parquet", places)),
        *("--reviews", write_parquet(tmp_path / "reviews.parquet", reviews)),
    )
    joined_run, single_table_run = tmp_path / "joined", tmp_path / "single"
    cli("train", "--model", "poi", *input_flags, "--out", joined_run)
    cli("train", "--model", "poi", "--data", tickets, "--out", single_table_run)
    assert read_predictions(joined_run) == read_predictions(single_table_run)

    new_places = [{"name": "Refund Invoice"}, {"name": "Battery Cable"}]
    input_path = write_parquet(tmp_path / "new.parquet", new_places)
    output_path = tmp_path / "out.parquet"
    _, _, stderr = cli("predict", joined_run, "--data", input_path, "--out", output_path)
    assert pq.read_table(output_path)["predicted"].to_pylist() == ["billing", "hardware"]
    assert "no row has any text" in stderr


def test_evaluate_reuses_categories_setting_from_training(cli, tmp_path):
    text_by_category = {"Beer, Wine & Spirits": "ale lager", "Pizza": "crust slice"}
    places = [
        {"name": "", "text": text, "categories": f"Food, {category}"}
        for category, text in text_by_category.items()
    ] * 20
    data_path = write_parquet(tmp_path / "places.parquet", places)
    config_path, run_directory = tmp_path / "config.yaml", tmp_path / "run"
    config_path.write_text(json.dumps({"data": {"categories": list(text_by_category)}}))
    cli(
        "train",
        "--model",
        "poi",
        "--data",
        data_path,
        "--config",
        config_path,
        "--out",
        run_directory,
    )
    scores = json.loads(cli("evaluate", run_directory, "--data", data_path)[1])
    assert (scores["accuracy"], list(scores["per_class"])) == (1, list(text_by_category))
