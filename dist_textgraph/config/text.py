"""Settings of the vocabularies, and of MaskGCN's parser."""

from typing import Literal

import stopwords
from pydantic import Field, field_validator

from dist_textgraph.config.section import FilePath, NameOrDirectory, SettingsSection

ParserName = Literal["ltp", "spacy", "none"]

MAX_VOCABULARY_SIZE = 2_000_000
SHORT_DOCUMENT_WORD_COUNT = 30


class TextSettings(SettingsSection):
    stop_words: str = "english"
    """The language whose stop words are left out of the graph, or `none`.

    `auto` is `english`, but where documents are short it keeps them, and words seen only twice.
    """

    min_count: int | None = Field(default=None, ge=1)
    """Leave out words seen fewer times. By default 5, or less if 5 would drop half the text."""

    max_share: float = Field(default=1.0, gt=0, le=1)
    """Leave out words that are in a greater fraction of the documents."""

    max_words: int = Field(default=200_000, ge=0, le=MAX_VOCABULARY_SIZE)
    """Keep at most this many words, the most frequent."""

    max_terms: int = Field(default=500_000, ge=1, le=MAX_VOCABULARY_SIZE)
    """Keep at most this many terms for the linear model, the most frequent."""

    max_phrases: int = Field(default=0, ge=0, le=MAX_VOCABULARY_SIZE)
    """Keep at most this many pairs of neighbouring terms, for a member of `auto`."""

    min_name_count: int = Field(default=2, ge=1)
    """Name edges ignore words seen fewer times in names."""

    min_name_length: int = Field(default=3, ge=1)
    """Name edges ignore words of fewer characters, unless they are Chinese."""

    @field_validator("stop_words")
    @classmethod
    def _validate_language(cls, language: str) -> str:
        languages = ["auto", "none", *sorted(stopwords.AVAILABLE_LANGUAGES)]
        if language.lower() not in languages:
            raise ValueError(f"must be one of {', '.join(languages)}")
        return language.lower()

    def resolve_stop_words(self, mean_word_count: float) -> "TextSettings":
        """Resolve `auto`: stop words are kept in short documents, where they carry signal."""
        if self.stop_words != "auto":
            return self
        return self.model_copy(
            update={
                "stop_words": "none" if mean_word_count < SHORT_DOCUMENT_WORD_COUNT else "english"
            }
        )


class SyntaxSettings(SettingsSection):
    parser: ParserName | None = None
    """MaskGCN's dependency parser: `ltp`, `spacy`, or `none` for no dependency arcs."""

    parser_model: NameOrDirectory | None = None
    """The parser's name or directory. By default, `LTP/small` or `zh_core_web_sm`."""

    dictionary_path: FilePath | None = None
    """A user dictionary for jieba, in UTF-8: a word a line, and optionally its frequency."""

    max_characters: int = Field(default=128, ge=1, le=500)  # LTP stops at 512 tokens
    """MaskGCN truncates a document to this many characters, not counting spaces."""

    @field_validator("parser", mode="before")
    @classmethod
    def _lowercase_parser(cls, parser: object) -> object:
        return parser.lower() if isinstance(parser, str) else parser
