"""MaskGCN's input: each text as a sequence of words, with each word's dependency head."""

import logging
import threading
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from dist_textgraph.config.text import ParserName
from dist_textgraph.errors import InputError
from dist_textgraph.runtime.cancellation import raise_if_cancelled
from dist_textgraph.text.parsers import DependencyParser, load_parser
from dist_textgraph.text.tokenizer import Tokenizer

# Spaces and combining marks do not count toward `max_characters`, so this many times more raw
# characters are normalized.
RAW_LENGTH_FACTOR = 8
PARSE_BATCH_SIZE = 1024

log = logging.getLogger(__name__)

SENTENCE_SCHEMA = pa.schema(
    {"words": pa.list_(pa.string()), "heads": pa.list_(pa.int16()), "truncated": pa.bool_()}
)
"""`heads` are indices into the row's `words`. Without a parser, each word is its own head."""


class Syntax(BaseModel):
    """Everything that determines a text's words and arcs. Stored with graphs and with models."""

    parser: ParserName
    parser_model: str | None = None
    parser_fingerprint: str | None = None
    max_characters: int
    dictionary: dict[str, int | None]

    @property
    def identity(self) -> dict[str, Any]:
        """The fields that affect results, which exclude the parser's location."""
        return self.model_dump(exclude={"parser_model"})


class SentenceReader:
    """Normalizes, truncates, segments and parses texts as a `Syntax` specifies. Thread-safe."""

    def __init__(self, syntax: Syntax, tokenizer: Tokenizer) -> None:
        self.max_characters = syntax.max_characters
        self.parser = _load_recorded_parser(syntax)
        self._normalize = tokenizer.normalize
        words = self._normalize(pa.array(list(syntax.dictionary), pa.string())).to_pylist()
        dictionary = dict(zip(words, syntax.dictionary.values(), strict=True))
        self._segment_words = tokenizer.load_segmenter(dictionary)
        self._parser_lock = threading.Lock()

    def read_sentences(self, texts: pa.StringArray) -> pa.RecordBatch:
        """Return one row of `SENTENCE_SCHEMA` for each text."""
        visible = pc.replace_substring_regex(texts, r"\p{Cf}", "")
        spaced = pc.replace_substring_regex(visible, r"[\p{Z}\p{Cc}]+", " ")
        prefixes = pc.utf8_slice_codeunits(spaced, 0, RAW_LENGTH_FACTOR * self.max_characters)
        normalized = self._normalize(prefixes).to_pylist()
        words = [self._segment_text(text) for text in normalized]
        truncated = [len("".join(text.split())) > self.max_characters for text in normalized]
        return pa.record_batch([words, self._predict_heads(words), truncated], SENTENCE_SCHEMA)

    def _segment_text(self, text: str) -> list[str]:
        """Return the words of the first `max_characters` non-space characters of `text`."""
        words: list[str] = []
        remaining_characters = self.max_characters
        for chunk in text.split():
            words += self._segment_words(chunk[:remaining_characters])
            if (remaining_characters := remaining_characters - len(chunk)) <= 0:
                break
        return words

    def _predict_heads(self, sentences: list[list[str]]) -> list[list[int]]:
        if not self.parser:
            return [list(range(len(words))) for words in sentences]
        heads = []
        for start in range(0, len(sentences), PARSE_BATCH_SIZE):
            with self._parser_lock:
                raise_if_cancelled()
                heads += self.parser.predict_heads(sentences[start : start + PARSE_BATCH_SIZE])
        return heads


def warn_if_truncated(truncated_count: int, document_count: int, max_characters: int) -> None:
    if truncated_count:
        log.warning(
            "Only the first %d characters (syntax.max_characters) are read of %s of %s documents",
            max_characters,
            f"{truncated_count:,}",
            f"{document_count:,}",
        )


def _load_recorded_parser(syntax: Syntax) -> DependencyParser | None:
    """Load the parser that `syntax` records, and verify its fingerprint."""
    if syntax.parser == "none":
        return None
    try:
        parser = load_parser(syntax.parser, syntax.parser_model)
    except InputError as error:
        raise InputError(f"{_describe_required_parser(syntax)}.\n{error}") from error
    if parser.fingerprint != syntax.parser_fingerprint:
        raise InputError(
            f"{_describe_required_parser(syntax)}. "
            f"{parser.model} has the fingerprint {parser.fingerprint}"
        )
    return parser


def _describe_required_parser(syntax: Syntax) -> str:
    return (
        f"the model needs the {syntax.parser} parser {syntax.parser_fingerprint}: install it, "
        "or give its directory with --set syntax.parser_model=PATH"
    )
