"""Build tasks for MaskGCN: resolve the syntax settings, and parse the corpus in chunks."""

import logging
import re
from dataclasses import dataclass

import pyarrow as pa

from dist_textgraph.config.text import SyntaxSettings
from dist_textgraph.corpus.io.files import read_lines
from dist_textgraph.corpus.shards import Shard
from dist_textgraph.graph.stored_graph import GraphDataPaths, StoredSentences
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.text.analyzers_v1 import normalize_text
from dist_textgraph.text.batch_tokenizer import get_full_text
from dist_textgraph.text.parsers import load_parser
from dist_textgraph.text.sentences import SentenceReader, Syntax
from dist_textgraph.text.tokenizer import TOKENIZERS, TokenizerVersion
from dist_textgraph.utils.locked_cached_property import locked_cached_property

ROWS_PER_CHUNK = 2048  # parsing is slow, so one task for each shard would leave workers idle
DICTIONARY_ENTRY_PATTERN = re.compile(r'"?(.+?)(?:[\s,;"]+(\d+))?(?:[\s,;"]+[a-z]+)?[\s,;"]*')

log = logging.getLogger(__name__)


def resolve_syntax(settings: SyntaxSettings) -> Syntax | None:
    """Return the `Syntax` that `settings` specify, or None if `settings.parser` is unset.

    The parser is loaded here, so that a missing parser is reported before the build starts.
    """
    if not settings.parser:
        return None
    parser = None
    if settings.parser != "none":
        parser = load_parser(settings.parser, settings.parser_model)
    dictionary = read_user_dictionary(settings.dictionary_path) if settings.dictionary_path else {}
    return Syntax(
        parser=settings.parser,
        parser_model=parser.model if parser else None,
        parser_fingerprint=parser.fingerprint if parser else None,
        max_characters=settings.max_characters,
        dictionary=dictionary,
    )


def read_user_dictionary(path: str) -> dict[str, int | None]:
    """Read a jieba dictionary, in which each line has a word and an optional frequency and tag.

    Words get version 1's normalization, so that a format 1 graph's dictionary compares equal.
    `SentenceReader` then applies the normalization of the graph's tokenizer.
    """
    lines = pa.array(read_lines(StoragePath.from_url(path), encoding=None), pa.string())
    entries = filter(
        None,
        (
            DICTIONARY_ENTRY_PATTERN.fullmatch(line.strip())
            for line in normalize_text(lines).to_pylist()
        ),
    )
    frequencies = {entry[1]: int(entry[2]) if entry[2] else None for entry in entries}
    if multiword_entries := [word for word in frequencies if len(word.split()) > 1]:
        log.warning(
            "%s: %d entries, such as %r, contain a space and are ignored",
            path,
            len(multiword_entries),
            multiword_entries[0],
        )
    return {word: frequency for word, frequency in frequencies.items() if len(word.split()) == 1}


def list_parse_chunks(shards: list[Shard]) -> list[tuple[Shard, int]]:
    """Return (shard, first row within the shard) for each chunk of `ROWS_PER_CHUNK` rows."""
    return [
        (shard, start) for shard in shards for start in range(0, shard.row_count, ROWS_PER_CHUNK)
    ]


@dataclass(frozen=True)
class ParseChunkTask:
    """Parses and stores one chunk for each call. A worker loads the parser once for all calls."""

    paths: GraphDataPaths
    syntax: Syntax
    tokenizer_version: TokenizerVersion

    @locked_cached_property
    def reader(self) -> SentenceReader:
        return SentenceReader(self.syntax, TOKENIZERS[self.tokenizer_version])

    def __call__(self, chunk: tuple[Shard, int]) -> StoredSentences:
        shard, start = chunk
        first_row = shard.first_row + start
        path = self.paths.get_sentences_path(first_row)
        if not path.exists():  # an interrupted build may have written it
            texts = get_full_text(shard.read_rows().slice(start, ROWS_PER_CHUNK))
            path.write_batches(self.reader.read_sentences(texts))
        truncated = path.read_batch()["truncated"]
        return StoredSentences(
            first_row=first_row, rows=len(truncated), truncated=truncated.true_count
        )
