"""The Sogou news corpus: `<doc>` records in GB18030.

The files resemble XML, but may have no root element and do not escape `&` or `<`, so they are
parsed with regular expressions.
"""

import re
from collections.abc import Iterator

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.io.files import (
    DOCUMENT_TOO_LARGE,
    MAX_DOCUMENT_BYTES,
    read_nonblank_lines,
)
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.raw_batch import (
    InvalidRowError,
    LocatedCells,
    RawBatch,
    batch_fixed_header_rows,
)

# `docno` is not used as `id`, because it is not guaranteed to be unique.
HEADER = ("docno", "url", "title", "content", "text", "label")
FIELD_TAGS = ("url", "docno", "contenttitle", "content")

# What may separate records. Users add a root element and a declaration to satisfy XML parsers.
_GAP_REGEX = r"(?:[\s\ufeff]|</?docs>|<\?xml[^>]*>|<!--.*?-->)*+"
_FIELDS_REGEX = "".join(rf"\s*(?><{tag} ?/>|<{tag}>(.*?)</{tag}>)" for tag in FIELD_TAGS)
GAP_PATTERN = re.compile(_GAP_REGEX, re.IGNORECASE)
RECORD_START_PATTERN = re.compile(r"<doc>\s*<url>", re.IGNORECASE)
RECORD_END_PATTERN = re.compile("(</doc>)", re.IGNORECASE)
RECORD_PATTERN = re.compile(rf"<doc>{_FIELDS_REGEX}\s*</doc>", re.IGNORECASE | re.DOTALL)
SIGNATURE_PATTERN = re.compile(
    rf"(?:\A|</doc>){_GAP_REGEX}{RECORD_START_PATTERN.pattern}", re.IGNORECASE
)
CHANNEL_PATTERN = re.compile(
    r"(?:\w+://)?(?:[\w-]+\.)*?([\w-]+)\.(?!com\.cn\b)[\w-]+\.(?:com\.cn|[a-z]+)(?![\w.-])"
)
PRIVATE_USE_PATTERN = re.compile("[\ue000-\uf8ff]")
PARAGRAPH_SEPARATOR = "\ue40c"
UNCLOSED_RECORD = "starts a record that has no </doc>; the file may be truncated"


def read_batches(
    source: Source, columns: ColumnSpecs, settings: DataSettings
) -> Iterator[RawBatch]:
    """Parse each record. `text` is its title and content, and `label` is its URL's channel."""
    lines = read_nonblank_lines(source.path, settings.encoding or "gb18030")
    rows = (_parse_record(line_number, record) for line_number, record in _split_records(lines))
    return batch_fixed_header_rows(source, columns, HEADER, rows)


def _split_records(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yield (first line number, record). A record may span lines or share a line with others."""
    fragments: list[str] = []
    first_line_number = record_length = 0
    for line_number, line in lines:
        for fragment in RECORD_END_PATTERN.split(f"{line}\n"):
            if not fragments:
                fragment = GAP_PATTERN.sub("", fragment, count=1)
                first_line_number, record_length = line_number, 0
                if not fragment:
                    continue
                if not fragment.lower().startswith("<doc>"):
                    raise InvalidRowError(
                        line_number, f"has {fragment.strip()[:40]!r} outside any <doc> record"
                    )
            fragments.append(fragment)
            record_length += len(fragment)
            if record_length > MAX_DOCUMENT_BYTES:
                raise InvalidRowError(
                    first_line_number, f"{DOCUMENT_TOO_LARGE}, or {UNCLOSED_RECORD}"
                )
            if RECORD_END_PATTERN.fullmatch(fragment):
                yield first_line_number, "".join(fragments)
                fragments = []
    if fragments:
        raise InvalidRowError(first_line_number, UNCLOSED_RECORD)


def _parse_record(line_number: int, record: str) -> LocatedCells:
    if RECORD_START_PATTERN.search(record, 1):
        raise InvalidRowError(line_number, UNCLOSED_RECORD)
    match = RECORD_PATTERN.fullmatch(record)
    if not match:
        tags = ", ".join(f"<{tag}>" for tag in FIELD_TAGS)
        raise InvalidRowError(
            line_number, f"starts a record that is not {tags}, each closed and in that order"
        )
    url, docno, title, content = map(_normalize_field, match.groups(""))
    text = f"{title}\n{content}".strip()
    return line_number, (docno, url, title, content, text, _extract_channel(url))


def _normalize_field(field: str) -> str:
    return PRIVATE_USE_PATTERN.sub(" ", field.replace(PARAGRAPH_SEPARATOR, "\n")).strip()


def _extract_channel(url: str) -> str | None:
    """Return the subdomain next to the site's domain: `baobao` for `club.baobao.sohu.com`."""
    match = CHANNEL_PATTERN.match(url.lower())
    return match[1] if match and match[1] != "www" else None
