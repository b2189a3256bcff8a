import json

import pytest

from dist_textgraph.errors import InputError
from tests.support.corpora import write_parquet
from tests.support.input_files import ingest_places, write_file

BUSINESSES = [
    ("a", "Luigi's", "Phoenix", ["Pizza", "Food", "Restaurants"]),
    ("b", "Fix It", " phoenix", ["Automotive"]),
    ("c", None, "Phoenix", None),
    ("d", "Far Away", "Charlotte", ["Pets"]),
    ("e", "Odd One", "Phoenix", ["Unheard Of"]),
]
REVIEWS = [("b", "quick"), ("a", "tasty"), ("zz", "lost"), ("d", "far"), ("a", "hot")]


@pytest.fixture(params=["category-lists", "category-strings"])
def yelp_paths(request, tmp_path):
    """Files in Yelp's layout. Its older releases list categories, and newer ones join them."""

    def make_business(business_id, name, city, categories):
        if request.param == "category-strings":
            categories = categories and ", ".join(categories)
        hours = {"Monday": {"open": "9:00"}} if business_id == "a" else None
        return dict(
            business_id=business_id, name=name, city=city, categories=categories, hours=hours
        )

    def write_records(name, records):
        return write_file(tmp_path / name, "".join(f"{json.dumps(record)}\n" for record in records))

    reviews = [dict(stars=1, business_id=business_id, text=text) for business_id, text in REVIEWS]
    return {
        "path": write_records("business.json", [make_business(*row) for row in BUSINESSES]),
        "reviews_path": write_records("review.json", reviews),
    }


def test_yelp_files_are_filtered_labeled_and_joined(tmp_path, yelp_paths, caplog):
    columns = ingest_places(tmp_path, **yelp_paths, city="PHOENIX")
    assert columns["id"] == ["a", "b", "c", "e"]
    assert columns["name"] == ["Luigi's", "Fix It", "", "Odd One"]
    assert columns["label"] == ["Restaurants", "Automotive", None, None]
    assert [text.split() for text in columns["text"]] == [["tasty", "hot"], ["quick"], [], []]
    assert "Skipped 1 places" in caplog.text
    assert "Skipped 2 of 5 reviews" in caplog.text


def test_settings_control_labeling_by_category(tmp_path, yelp_paths):
    columns = ingest_places(tmp_path, **yelp_paths, categories="pizza, Food")
    assert columns["label"][:2] == ["pizza", None]
    columns = ingest_places(tmp_path, **yelp_paths, several_categories="unlabelled")
    assert columns["label"][:2] == [None, "Automotive"]


def test_city_without_places_is_rejected(tmp_path, yelp_paths):
    with pytest.raises(InputError, match="no rows in the city 'Paris'"):
        ingest_places(tmp_path, **yelp_paths, city="Paris")


def test_blank_label_is_not_filled_from_categories(tmp_path):
    place = {"name": "x", "text": "y", "categories": "Pets"}
    places = [place | {"label": " a "}, place | {"label": None}]
    path = write_parquet(tmp_path / "places.parquet", places)
    assert ingest_places(tmp_path, path=path)["label"] == ["a", None]
