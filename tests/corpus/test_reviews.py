import random
from unittest.mock import patch

import pytest

from dist_textgraph.errors import InputError
from tests.support.corpora import write_parquet
from tests.support.input_files import ingest_places


@pytest.mark.parametrize("file_count", [1, 4])
def test_join_matches_nested_loop_join(tmp_path, file_count):
    rng = random.Random(0)
    places = [{"id": f"{i:03}", "name": "", "text": f"p{i}"} for i in rng.sample(range(200), 150)]
    reviews = [{"place_id": f"{rng.randrange(200):03}", "text": f"r{i}"} for i in range(1000)]
    path, reviews_path = write_parquet(tmp_path / "places.parquet", places), tmp_path / "reviews"
    reviews_per_file = len(reviews) // file_count
    for start in range(0, len(reviews), reviews_per_file):
        write_parquet(reviews_path / f"{start}.parquet", reviews[start : start + reviews_per_file])
    with (
        patch.multiple(
            "dist_textgraph.corpus.reviews",
            MIN_PLACES_PER_BUCKET=7,
            BUCKET_FILE_BYTES=9000,
            JOIN_TASK_BYTES=4000,
        ),
        patch("dist_textgraph.corpus.shards.SHARD_BYTES", 1500),
    ):
        columns = ingest_places(tmp_path, path=path, reviews_path=reviews_path)
    assert columns["id"] == [place["id"] for place in places]
    assert [text.split() for text in columns["text"]] == [
        [place["text"], *(row["text"] for row in reviews if row["place_id"] == place["id"])]
        for place in places
    ]


def test_missing_columns_are_named(tmp_path):
    path = write_parquet(tmp_path / "places.parquet", [{"id": "1", "name": "x"}])
    reviews_path = write_parquet(tmp_path / "reviews.parquet", [{"shop": "1", "text": "y"}])
    with pytest.raises(InputError, match=r"reviews\.parquet: no column named 'place_id' or"):
        ingest_places(tmp_path, path=path, reviews_path=reviews_path)
    with pytest.raises(InputError, match=r"reviews\.parquet: no column named 'name'"):
        ingest_places(tmp_path, path=reviews_path)
    columns = ingest_places(
        tmp_path, path=path, reviews_path=reviews_path, review_place_column="shop"
    )
    assert columns["text"][0].split() == ["y"]


def test_join_prefers_place_id_column_to_id_column(tmp_path):
    places = [{"id": "1", "Place Id": "2", "name": ""}, {"id": "2", "Place Id": "1", "name": ""}]
    path = write_parquet(tmp_path / "places.parquet", places)
    reviews_path = write_parquet(tmp_path / "reviews.parquet", [{"place_id": "2", "text": "first"}])
    columns = ingest_places(tmp_path, path=path, reviews_path=reviews_path)
    assert columns["id"] == ["2", "1"]
    assert [text.strip() for text in columns["text"]] == ["first", ""]
