"""Dependency parsers for segmented text. Each parser's library is an optional dependency."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, Protocol, get_args

from dist_textgraph.config.text import ParserName
from dist_textgraph.errors import InputError

DEFAULT_MODELS = {"ltp": "LTP/small", "spacy": "zh_core_web_sm"}
MODEL_REQUIREMENTS = {
    "ltp": "a model from the Hugging Face hub or a directory",
    "spacy": "a model: `python -m spacy download zh_core_web_sm`",
}


class DependencyParser(Protocol):
    model: str  # the name or directory that was loaded
    fingerprint: str  # identifies the trained weights, independently of their location

    def predict_heads(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """Return the index of each word's head within its sentence. A root is its own head."""


def load_parser(name: Literal["ltp", "spacy"], model: str | None) -> DependencyParser:
    """Load `model`, a model name or a local directory, on the CPU. None selects the default."""
    model = model or DEFAULT_MODELS[name]
    try:
        return _import_parser_class(name)(model)
    except Exception as error:  # from an import, the hub, or any of the model's files
        alternatives = " or ".join(
            f"--parser {other}" for other in get_args(ParserName) if other != name
        )
        install_hint = f'`pip install "dist-textgraph[{name}]"`, and ' * isinstance(
            error, ImportError
        )
        error_hint = f"It needs {install_hint}{MODEL_REQUIREMENTS[name]}"
        if not isinstance(error, ImportError | OSError):  # the model exists but is unusable
            error_hint = f"Use a dependency model such as {DEFAULT_MODELS[name]}"
        raise InputError(
            f"the {name} parser {model} cannot be loaded: {str(error).strip()}\n"
            f"{error_hint}. Or choose {alternatives}"
        ) from error


def hash_files(files: Iterable[Path]) -> str:
    """Return a digest of the contents of `files`, short enough for an error message."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]


def _import_parser_class(name: Literal["ltp", "spacy"]) -> Callable[[str], DependencyParser]:
    if name == "ltp":
        from dist_textgraph.text.parsers.ltp import LtpParser

        return LtpParser
    from dist_textgraph.text.parsers.spacy import SpacyParser

    return SpacyParser
