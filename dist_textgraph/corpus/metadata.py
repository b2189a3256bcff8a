"""The description of a corpus that a stored graph or a saved model records."""

from typing import Any

from pydantic import BaseModel

PLACE_RULE_SETTINGS = {
    "categories",
    "several_categories",
    "review_place_column",
    "review_text_column",
}
"""The `DataSettings` fields that `CorpusMetadata.rules` stores."""


class CorpusMetadata(BaseModel):
    """Identifies a corpus and records how it was read. The field names are serialized."""

    fingerprint: str
    """A hash of the rows' content: copying the files preserves it, and any edit changes it."""

    columns: dict[str, str]
    """The header of each column, which is the default when reading new data."""

    needs_names: bool
    """Whether the `name` column was required."""

    has_names: bool
    """Whether any row had a non-empty `name`."""

    rules: dict[str, Any]
    """The values of `PLACE_RULE_SETTINGS`, which also apply when reading new places."""
