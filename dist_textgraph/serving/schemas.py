"""Request and response bodies. The class and field names are part of the OpenAPI schema."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from dist_textgraph.utils.unicode import replace_surrogates

MAX_BODY_BYTES = 2**24
MAX_TEXT_COUNT = 1000

Texts = Annotated[
    list[Annotated[str, AfterValidator(replace_surrogates)]], Field(max_length=MAX_TEXT_COUNT)
]


class Documents(BaseModel):
    model_config = ConfigDict(extra="forbid")

    texts: Texts
    names: Texts | None = None

    @model_validator(mode="after")
    def _validate_name_count(self) -> Self:
        if self.names is not None and len(self.names) != len(self.texts):
            name_count, text_count = len(self.names), len(self.texts)
            raise ValueError(f"len(names)={name_count} must equal len(texts)={text_count}")
        return self


class Prediction(BaseModel):
    predicted: str
    confidence: float
    probabilities: dict[str, float]


class Predictions(BaseModel):
    predictions: list[Prediction]
