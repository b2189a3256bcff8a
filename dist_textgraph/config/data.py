"""Settings that locate and read a corpus."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from dist_textgraph.config.section import COMMA_SEPARATED, SettingsSection

FormatName = Literal[
    "parquet",
    "csv",
    "tsv",
    "jsonl",
    "xlsx",
    "fasttext",
    "lines",
    "folders",
    "textgcn",
    "thucnews",
    "toutiao",
    "sogou",
]

# Yelp's top-level categories. Those that are often a second tag, such as Shopping, come late.
YELP_CATEGORIES = (
    "Restaurants",
    "Nightlife",
    "Food",
    "Pets",
    "Automotive",
    "Beauty & Spas",
    "Health & Medical",
    "Hotels & Travel",
    "Real Estate",
    "Home Services",
    "Financial Services",
    "Religious Organizations",
    "Education",
    "Active Life",
    "Arts & Entertainment",
    "Mass Media",
    "Public Services & Government",
    "Shopping",
    "Event Planning & Services",
    "Local Services",
    "Professional Services",
    "Local Flavor",
)


def _unwrap_single_path(paths: object) -> object:
    return paths[0] if isinstance(paths, list | tuple) and len(paths) == 1 else paths


Paths = Annotated[str | tuple[str, ...] | None, BeforeValidator(_unwrap_single_path)]


def to_path_tuple(paths: Paths) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else paths or ()


class DataSettings(SettingsSection):
    path: Paths = None
    """A file, directory or glob, local or an fsspec URL; or a list of them."""

    val_path: Paths = None
    """Further input, all of whose rows are validation rows."""

    test_path: Paths = None
    """Further input, all of whose rows are test rows."""

    text_column: str = "text"
    """The column that holds the documents: its name, or in a table with no header, its number."""

    id_column: str = "id"
    """The column that names each document. Without one, rows are numbered."""

    label_column: str = "label"
    """The column that holds each document's class, blank where it is unknown."""

    exact_labels: bool = False
    """Keep `Acq` and `acq`, or `1` and `1.0`, apart, and read `NULL` or `nan` as a class."""

    split_column: str = "split"
    """The column that says train, val or test. Without one, a stratified split is made."""

    places: bool = False
    """Read `path` as places, with names and categories. Reviews or a city imply it."""

    name_column: str = "name"
    """The column that holds each place's name."""

    reviews_path: str | None = None
    """A table of reviews, whose text is joined to the places in `path`."""

    review_place_column: str | None = None
    """The reviews' column of place ids. By default, `place_id` or `business_id`."""

    review_text_column: str = "text"
    """The reviews' column of text."""

    city: str | None = None
    """Keep only the places whose `city` is this."""

    categories: Annotated[tuple[str, ...], COMMA_SEPARATED] = YELP_CATEGORIES
    """The labels of places with no label column, in order of priority. By default, Yelp's 22."""

    several_categories: Literal["first", "unlabelled"] = "first"
    """The label of a place that has several of `categories`: the first of them, or none."""

    val_share: float = Field(default=0.1, ge=0, lt=1)
    """The fraction of training rows held out for validation, when the corpus marks none."""

    test_share: float = Field(default=0.2, ge=0, lt=1)
    """The fraction of labelled rows held out for testing, when the corpus has no split."""

    format: FormatName | None = None
    """The format of the files, if it cannot be detected from their names or first lines."""

    encoding: str | None = None
    """Of text files with no byte-order mark. By default UTF-8; TextGCN Latin-1; Sogou GB18030."""

    delimiter: str | None = None
    """The character between the cells of a CSV or TSV file. By default, the header's."""

    sheet: str | None = None
    """The name of the sheet to read, when several in a workbook hold documents."""

    @property
    def paths(self) -> tuple[str, ...]:
        return to_path_tuple(self.path)

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; try cp1252 or gb18030") from None
        return encoding or None

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", r"\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError("must be 'tab' or one character, not a quote or a line end")
        return delimiter
