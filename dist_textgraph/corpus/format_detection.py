"""Detect a file's format by its content, since tables and plain documents may both be `.txt`."""

import heapq
import re
from collections.abc import Callable, Mapping

from dist_textgraph.config.data import DataSettings, FormatName
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.formats import delimited, fasttext, sogou, thucnews, toutiao
from dist_textgraph.corpus.formats.tabular import Header
from dist_textgraph.corpus.io.files import (
    get_content_suffix,
    open_text,
    read_zip_member_suffix,
    wrap_read_errors,
)
from dist_textgraph.corpus.reader import get_document_columns
from dist_textgraph.corpus.split_names import find_split_names
from dist_textgraph.storage.path import StoragePath

CONTENT_DETECTED_FORMATS = ("thucnews", "toutiao", "sogou", "fasttext")
TEXT_SUFFIXES = (".txt", ".dat", ".xml", ".train", ".valid", ".test")
JSON_PATTERN = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
PROBE_CHARACTER_COUNT = 2**16
MAX_PROBED_FILES = 20


def detect_file_format(file: StoragePath, settings: DataSettings) -> FormatName | None:
    """Return the format of a single input file whose suffix names none, or None."""
    format_name = _confirm_format(file, _probe_content(file, settings), trust_content=True)
    return format_name or ("lines" if get_content_suffix(file) == ".txt" else None)


def detect_file_formats(
    root: StoragePath, file_sizes: Mapping[str, int], settings: DataSettings
) -> dict[str, FormatName]:
    """Map each file under `root` whose content shows a format to that format.

    If `settings.format` is set, assign it to the candidate files without probing them.
    """
    data_names = [name for name in file_sizes if not thucnews.is_class_file(root / name)]
    text_names = [name for name in data_names if _has_text_suffix(root / name)]
    if settings.format:
        return dict.fromkeys(text_names or data_names, settings.format)

    # A directory of documents may be huge, and a corpus file would be among its largest files.
    largest = heapq.nlargest(MAX_PROBED_FILES, text_names, key=lambda name: file_sizes[name] or 0)
    candidates = {name: _probe_content(root / name, settings) for name in largest}
    is_unanimous = len(set(candidates.values())) == 1

    def confirm_candidate(name: str) -> FormatName | None:
        return _confirm_format(root / name, candidates[name], trust_content=is_unanimous)

    if not any(map(confirm_candidate, largest)):
        return {}
    candidates |= {
        name: _probe_content(root / name, settings) for name in text_names if name not in candidates
    }
    return {name: format_name for name in text_names if (format_name := confirm_candidate(name))}


def _has_text_suffix(file: StoragePath) -> bool:
    with wrap_read_errors(file):
        return (
            get_content_suffix(file) in TEXT_SUFFIXES
            or read_zip_member_suffix(file) in TEXT_SUFFIXES
        )


def _probe_content(file: StoragePath, settings: DataSettings) -> FormatName | None:
    """Return the format that the start of the file resembles, or None.

    Half of the lines suffice, so that the format's reader can report a few malformed ones.
    """
    # The signatures are ASCII, so Latin-1 preserves them in any ASCII-compatible encoding.
    encoding = settings.encoding or "latin-1"
    with wrap_read_errors(file), open_text(file, encoding, newline="") as text_stream:
        prefix = text_stream.read(PROBE_CHARACTER_COUNT)
    if sogou.SIGNATURE_PATTERN.search(prefix):
        return "sogou"
    lines = [line for line in prefix.replace("\r", "\n").split("\n") if line.strip()]
    if _matches_half_of_lines(lambda line: toutiao.SEPARATOR in line, lines):
        return "toutiao"
    starts_with_label = any(map(fasttext.LABEL_PATTERN.match, lines))  # most may be unlabelled
    if starts_with_label or _matches_half_of_lines(fasttext.LABEL_PATTERN.search, lines):
        return "fasttext"
    if JSON_PATTERN.match(prefix):
        return "jsonl"
    columns = get_document_columns(settings)
    layout = delimited.find_layout(lines, delimited.CANDIDATE_DELIMITERS["tsv"], columns)
    if layout and _has_header(lines, *layout, columns):
        return "tsv"
    if _matches_half_of_lines(thucnews.LINE_PATTERN.fullmatch, lines):
        return "thucnews"
    has_tabs = _matches_half_of_lines(lambda line: "\t" in line.strip(), lines)
    return "tsv" if has_tabs or (layout and _is_headerless_table(lines, *layout)) else None


def _matches_half_of_lines(predicate: Callable[[str], object], lines: list[str]) -> bool:
    return 2 * sum(map(bool, map(predicate, lines))) >= len(lines) > 0


def _has_header(lines: list[str], delimiter: str, header: Header, columns: ColumnSpecs) -> bool:
    """Return whether the lines start with a table's header."""
    if header.is_inferred:
        return False
    # A sentence such as "Text, call or email me" also has one cell that names a column.
    is_prose = delimiter != "\t" and f"{delimiter} " in lines[0]
    is_unambiguous = header.match_count > 1 or (header.row_number == 1 and not is_prose)
    return is_unambiguous and header.has_required_columns(columns)


def _is_headerless_table(lines: list[str], delimiter: str, header: Header) -> bool:
    """Return whether `delimiter` separates texts from labels. In prose, a space follows it."""
    if not header.is_inferred or header.width < 2:
        return False
    return not _matches_half_of_lines(lambda line: f"{delimiter} " in line, lines)


def _confirm_format(
    file: StoragePath, candidate: FormatName | None, trust_content: bool
) -> FormatName | None:
    """Return the file's format, given the `candidate` from `_probe_content`.

    A plain document may also look like a table, or have lines that end in a tab and a number. So
    unless `trust_content`, only formats with a signature are accepted, and THUCNews if it has two
    of three indicators: matching content, a split name in the file name, and a `class.txt` in the
    same directory. Without that file, its lines are an ordinary table.
    """
    if candidate in ("sogou", "toutiao", "fasttext"):
        return candidate
    is_thucnews = candidate == "thucnews"
    indicator_count = is_thucnews + bool(find_split_names(file.name))
    if indicator_count and thucnews.find_class_file(file):
        return "thucnews"
    if trust_content or indicator_count == 2:
        return "tsv" if is_thucnews else candidate
    return None
