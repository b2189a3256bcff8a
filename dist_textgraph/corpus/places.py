"""Places (points of interest): documents with a name, and optionally a city and categories."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpec, normalize_name
from dist_textgraph.corpus.reader import get_document_columns, normalize_label

PLACE_ID_HEADERS = ("place_id", "business_id")


def get_corpus_columns(
    settings: DataSettings, needs_names: bool, accepts_names: bool = False
) -> dict[str, ColumnSpec]:
    """Return the columns to read from `settings.path`.

    They are those of a table of places if `needs_names`, `data.places`, `data.reviews_path` or
    `data.city` is set. Otherwise they are the document columns, plus `name` if `accepts_names`.
    """
    columns = get_document_columns(settings)
    name_column = ColumnSpec(
        (settings.name_column,),
        required=needs_names or settings.name_column != "name",
        setting_key="data.name_column",
    )
    if not (settings.places or needs_names or settings.reviews_path or settings.city):
        if accepts_names:
            columns["name"] = replace(name_column, nested_policy="skip")
        return columns

    has_reviews = settings.reviews_path is not None
    id_column = columns["id"]
    if not id_column.required:
        if has_reviews:
            # Prefer the reviews' join key: a table that has it may use `id` for a row number.
            id_headers = get_review_key_headers(settings) + id_column.headers
        else:
            id_headers = id_column.headers + PLACE_ID_HEADERS
        id_column = replace(id_column, headers=id_headers, required=has_reviews)
    return columns | {
        "id": id_column,
        "text": replace(
            columns["text"], required=not has_reviews or settings.text_column != "text"
        ),
        # Verbatim, to distinguish a blank label ("") from a missing column (null).
        "label": replace(columns["label"], verbatim=True),
        "name": name_column,
        "city": ColumnSpec(("city",), required=True) if settings.city else ColumnSpec(()),
        "categories": ColumnSpec(("categories",), nested_policy="join"),
    }


def get_review_key_headers(settings: DataSettings) -> tuple[str, ...]:
    """Return the accepted headers of the column that joins reviews to places."""
    return (settings.review_place_column,) if settings.review_place_column else PLACE_ID_HEADERS


def filter_and_label_places(rows: pa.RecordBatch, settings: DataSettings) -> pa.RecordBatch:
    """Keep the places in `settings.city`, and return `id`, `text`, `label`, `split` and `name`.

    If the file has no label column, a place's label is the first of `settings.categories` that
    it has, subject to `settings.several_categories`.
    """
    if settings.city:
        requested_city = normalize_name(settings.city)
        in_city = (
            normalize_name(city or "") == requested_city for city in rows["city"].to_pylist()
        )
        rows = rows.filter(pa.array(in_city, pa.bool_()))
    search_keys = {category: _normalize_categories(category) for category in settings.categories}

    def resolve_label(explicit_label: str | None, categories: str | None) -> str | None:
        if explicit_label is not None:
            return normalize_label(explicit_label.strip()) or None
        place_categories = _normalize_categories(categories or "")
        matches = [category for category, key in search_keys.items() if key in place_categories]
        if not matches or (len(matches) > 1 and settings.several_categories == "unlabelled"):
            return None
        return matches[0]

    labels = map(resolve_label, rows["label"].to_pylist(), rows["categories"].to_pylist())
    return pa.record_batch(
        {
            "id": rows["id"],
            "text": pc.fill_null(rows["text"], ""),
            "label": pa.array(labels, pa.string()),
            "split": rows["split"],
            "name": pc.fill_null(rows["name"], ""),
        }
    )


def _normalize_categories(categories: str) -> str:
    """Convert "Food, Pizza" to ",food,pizza,".

    Categories are matched by substring search on this form, because a name may contain commas.
    """
    return f",{','.join(map(normalize_name, categories.split(',')))},"
