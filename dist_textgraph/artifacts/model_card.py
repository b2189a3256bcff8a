"""`model.json`: a saved model's settings, classes and file checksums."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.corpus.metadata import CorpusMetadata
from dist_textgraph.evaluation.shrinkage import Shrinkage
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text.sentences import Syntax
from dist_textgraph.text.tokenizer import TokenizerVersion

FORMAT_VERSION = 2
CARD_FILE_NAME = "model.json"

FileName = Annotated[str, StringConstraints(pattern=r"^(encoder/)?\w[\w.-]*$")]


class ModelCard(BaseModel):
    format_version: int = FORMAT_VERSION
    model: ModelSettings
    classes: list[str]
    origin: CorpusMetadata
    syntax: Syntax | None = None
    tokenizer_version: TokenizerVersion = 1
    shrinkage: Shrinkage | None = None
    files: dict[FileName, str]
    """Each file's SHA-256."""

    @classmethod
    def read(cls, directory: StoragePath) -> "ModelCard":
        return (directory / CARD_FILE_NAME).read_versioned_json(cls, FORMAT_VERSION)
