"""Merge the spellings of a class, and remove labels that stand for a missing value."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from dist_textgraph.corpus.labels import LabelCounts

MISSING_VALUE_PATTERN = re.compile(
    # SQL dumps, pandas and spreadsheet errors. `NA`, `N/A` and `None` can be real classes.
    r"null|\(null\)|\\n|-?nan|<na>|\[\]|#(n/a|null!|value!|ref!|div/0!|name\?|num!)",
    re.IGNORECASE,
)
ONE_ITEM_LIST_PATTERN = re.compile(
    r"""\[\s*(?:'([^']+)'|"([^"]+)"|(-?\d+(?:\.\d+)?|(?i:true|false|nan|null)))\s*\]"""
)
"""A list of one label, as pandas writes it to a text file."""
INTEGER_PATTERN = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.0*)?")
"""Leading zeros and other decimals are significant, as in the codes `007` and `1.10`."""
IGNORED_CHARACTER_PATTERN = re.compile("[\ufe00-\ufe0f]|(?<=i)\u0307")
"""Variation selectors, and the dot that case folding leaves of a Turkish capital I."""
MAX_LOGGED_LABELS = 5
EXACT_LABELS_HINT = "data.exact_labels=true reads labels as they are written"

LabelMapping = Mapping[str, str | None]
"""The replacement of each label that changes. None makes its rows unlabelled."""

log = logging.getLogger(__name__)


def get_label_key(label: str) -> str:
    """Return a string that is equal for all spellings of one class."""
    key = unicodedata.normalize("NFKD", _unwrap_list(label).removeprefix("__label__"))
    key = "".join(character for character in key if unicodedata.category(character) != "Cf")
    key = unicodedata.normalize("NFKD", key.casefold())
    key = " ".join(IGNORED_CHARACTER_PATTERN.sub("", key).replace("\u2212", "-").split())
    return str(int(key.partition(".")[0])) if INTEGER_PATTERN.fullmatch(key) else key


def create_label_mapping(
    label_counts: LabelCounts, known_classes: Collection[str] = ()
) -> LabelMapping:
    """Decide the replacements for a corpus, and log each kind in one line.

    `known_classes` are a trained model's classes. They are never replaced, and they name any
    other spelling of themselves.
    """
    labels = {label for label, _ in label_counts}.difference(known_classes)
    missing_markers = sorted(filter(_is_missing_marker, labels))
    mapping: dict[str, str | None] = dict.fromkeys(missing_markers)
    if missing_markers:
        markers = ", ".join(map(repr, missing_markers[:MAX_LOGGED_LABELS]))
        log.warning("Rows labelled %s are unlabelled; %s", markers, EXACT_LABELS_HINT)

    spellings = _choose_spellings(map_label_counts(label_counts, mapping), known_classes)
    if spellings:
        examples = [f"{label!r} into {name!r}" for label, name in sorted(spellings.items())]
        listed = ", ".join(examples[:MAX_LOGGED_LABELS])
        log.warning("Merged %d label(s), such as %s; %s", len(examples), listed, EXACT_LABELS_HINT)
    mapping |= spellings

    placeholder = _find_test_placeholder(map_label_counts(label_counts, mapping), known_classes)
    if placeholder is not None:
        log.warning("Only the test rows have %r, all of them: their labels are hidden", placeholder)
        mapping |= {label: None for label in labels if mapping.get(label, label) == placeholder}
    return mapping


def map_label_counts(label_counts: LabelCounts, mapping: LabelMapping) -> LabelCounts:
    mapped_counts: LabelCounts = Counter()
    for (label, split), row_count in label_counts.items():
        if (new_label := mapping.get(label, label)) is not None:
            mapped_counts[new_label, split] += row_count
    return mapped_counts


def map_labels(labels: pa.StringArray, mapping: LabelMapping) -> pa.StringArray:
    encoded = pc.dictionary_encode(labels)
    new_labels = [mapping.get(label, label) for label in encoded.dictionary.to_pylist()]
    return pa.array(new_labels, pa.string()).take(encoded.indices)


def _is_missing_marker(label: str) -> bool:
    return bool(MISSING_VALUE_PATTERN.fullmatch(_unwrap_list(label)))


def _unwrap_list(label: str) -> str:
    match = ONE_ITEM_LIST_PATTERN.fullmatch(label)
    return next(filter(None, match.groups())) if match else label


def _choose_spellings(label_counts: LabelCounts, known_classes: Collection[str]) -> dict[str, str]:
    """Map each label that needs it to the most frequent spelling of its class.

    Test rows are counted only to break a tie at zero, so that they never name a trained class.
    """
    counts_by_key: dict[str, Counter[str]] = defaultdict(Counter)
    test_counts_by_key: dict[str, Counter[str]] = defaultdict(Counter)
    for (label, split), row_count in label_counts.items():
        counts = test_counts_by_key if split == "test" else counts_by_key
        counts[get_label_key(label)][_unwrap_list(label)] += row_count
    name_by_key = {
        key: min(counts, key=lambda spelling: (-counts[spelling], spelling))
        for key, counts in (test_counts_by_key | counts_by_key).items()
    }
    name_by_key |= {get_label_key(name): name for name in known_classes}
    labels = {label for label, _ in label_counts}.difference(known_classes)
    return {label: name for label in labels if (name := name_by_key[get_label_key(label)]) != label}


def _find_test_placeholder(label_counts: LabelCounts, known_classes: Collection[str]) -> str | None:
    """Return the label that all test rows have, if no other row has it."""
    test_labels = {label for label, split in label_counts if split == "test"}
    other_labels = {label for label, split in label_counts if split != "test"}.union(known_classes)
    return min(test_labels) if len(test_labels) == 1 and not test_labels & other_labels else None
