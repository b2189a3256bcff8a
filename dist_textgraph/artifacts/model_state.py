"""`ModelState`: what a learner exports, and what a scorer is created from."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.evaluation.shrinkage import Shrinkage
from dist_textgraph.text.sentences import Syntax
from dist_textgraph.text.tokenizer import (
    LATEST_TOKENIZER_VERSION,
    TOKENIZERS,
    Tokenizer,
    TokenizerVersion,
)


@dataclass(frozen=True)
class ModelState:
    settings: ModelSettings
    classes: list[str]
    tables: dict[str, pa.RecordBatch]
    arrays: dict[str, NDArray[Any]]
    """The contiguous arrays of weights.safetensors."""
    encoder: dict[str, bytes] = field(default_factory=dict)
    """The files of a Hugging Face encoder, by name."""
    syntax: Syntax | None = None
    tokenizer_version: TokenizerVersion = LATEST_TOKENIZER_VERSION
    shrinkage: Shrinkage | None = None

    @property
    def tokenizer(self) -> Tokenizer:
        return TOKENIZERS[self.tokenizer_version]
