"""The dependency parser of a spaCy pipeline."""

from collections.abc import Sequence
from pathlib import Path

import spacy
from spacy.tokens import Doc
from spacy.util import get_model_meta, get_package_path, is_package

from dist_textgraph.text.parsers import hash_files

REQUIRED_COMPONENTS = {"tok2vec", "transformer", "parser"}  # the parser and its embeddings
DEFAULT_VERSION = "0.0.0"  # spaCy names every pipeline that it trains zh_pipeline-0.0.0
SENTENCES_PER_BATCH = 64  # spaCy concatenates a batch, so unequal lengths cost no padding


class SpacyParser:
    """A `DependencyParser` that loads only the pipeline components needed for arcs."""

    def __init__(self, model: str) -> None:
        self.model = model
        directory = get_package_path(model) if is_package(model) else Path(model)
        if not directory.is_dir():
            raise FileNotFoundError(f"{model!r} is neither an installed pipeline nor a directory")
        metadata = get_model_meta(directory)
        unused_components = set(metadata["components"]) - REQUIRED_COMPONENTS
        self._nlp = spacy.load(model, exclude=["tokenizer", *unused_components])
        if "parser" not in self._nlp.pipe_names:
            raise ValueError("the pipeline has no parser component")
        self.fingerprint = f"{metadata['lang']}_{metadata['name']}-{metadata['version']}"
        if metadata["version"] == DEFAULT_VERSION:
            weight_paths = (
                Path(self._nlp.path or directory, name, "model") for name in self._nlp.pipe_names
            )
            self.fingerprint += f"-{hash_files(weight_paths)}"

    def predict_heads(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        docs = (Doc(self._nlp.vocab, list(words), [False] * len(words)) for words in sentences)
        parsed = self._nlp.pipe(docs, batch_size=SENTENCES_PER_BATCH)
        return [[word.head.i for word in doc] for doc in parsed]
