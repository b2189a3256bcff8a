"""From `section.key` overrides to validated `Settings`."""

import difflib
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dist_textgraph.config.settings import Overrides, Settings
from dist_textgraph.errors import InputError

SETTING_KEYS = list(Settings().to_flat_dict())
MAX_REPORTED_ERROR_COUNT = 5
MAX_QUOTED_CHARACTERS = 100


def parse_overrides(overrides: Overrides) -> Settings:
    """Raise `InputError` for an unknown key or an invalid value."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in overrides.items():
        if key not in SETTING_KEYS:
            raise InputError(f"there is no setting {_abbreviate(key)}. {_suggest_keys(key)}")
        section_name, field_name = key.split(".")
        sections.setdefault(section_name, {})[field_name] = value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        errors = error.errors()[:MAX_REPORTED_ERROR_COUNT]
        raise InputError("; ".join(map(_format_error, errors))) from error


def _format_error(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if len(error["loc"]) < 2:  # a whole section's validator names the settings itself
        return message
    section_name, field_name, *_ = error["loc"]
    return f"{section_name}.{field_name}={_abbreviate(error['input'])}: {message}"


def _abbreviate(value: object) -> str:
    text = str(value)
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}..."


def _suggest_keys(key: str) -> str:
    """Look for the same field name in another section, and then for the nearest spelling."""
    key = key[:MAX_QUOTED_CHARACTERS].lower().replace("-", "_")
    name = key.rpartition(".")[2]

    def compute_similarity(candidate: str) -> float:
        """Compare the field names too, because the section may be wrong or missing."""
        pairs = [(key, candidate), (name, candidate.partition(".")[2])]
        return sum(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)

    matches = [
        candidate
        for candidate in SETTING_KEYS
        if candidate.endswith(f".{name}") or candidate == f"{name}.name"
    ] or [max(SETTING_KEYS, key=compute_similarity)]
    return f"Did you mean {' or '.join(matches)}?"
