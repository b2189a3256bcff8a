"""`SettingsSection`, and the field types that several sections use."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _make_absolute_if_directory(name: str) -> str:
    directory = os.path.expanduser(name)
    return os.path.abspath(directory) if os.path.isdir(directory) else name


def to_absolute_path(path: str) -> str:
    """Make a local path independent of the working directory, which differs on workers."""
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))


def _split_at_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


NameOrDirectory = Annotated[str, Field(min_length=1), AfterValidator(_make_absolute_if_directory)]
FilePath = Annotated[str, Field(min_length=1), AfterValidator(to_absolute_path)]
COMMA_SEPARATED = BeforeValidator(_split_at_commas)


class SettingsSection(BaseModel):
    """Immutable, typed settings. The string under a field is its documentation."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
