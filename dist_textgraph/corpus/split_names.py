"""Recognize the synonyms of train, val and test in cells and in paths."""

import re

SPLIT_SYNONYMS = {
    "train": ("train", "training", "trn"),
    "val": ("val", "valid", "validation", "validate", "dev", "devel", "development"),
    "test": ("test", "testing", "tst"),
    None: ("unlabelled", "unlabeled", "unsup", "unsupervised", "predict", "prediction"),
}
SPLIT_BY_SYNONYM = {name: split for split, names in SPLIT_SYNONYMS.items() for name in names}


def _normalize_split_name(name: str) -> str:
    """Reduce names such as "Test set" and "20news-bydate-test" to "test"."""
    return re.sub(r"^20news-bydate-|[ _-]?(set|data)$", "", name.strip().casefold())


def is_split_name(name: str) -> bool:
    """Return whether `parse_split` accepts `name`."""
    return _normalize_split_name(name) in SPLIT_BY_SYNONYM


def find_split_names(path: str) -> list[str]:
    """Return the words of `path` that name a split: ["train"] for `imdb_Train.csv`."""
    return [word for word in re.split(r"[^a-z]+", path.lower()) if is_split_name(word)]


def parse_split(name: str) -> str | None:
    """Return "train", "val", "test", or None for unlabelled rows. Otherwise raise `ValueError`."""
    if not is_split_name(name):
        raise ValueError("is not train, val, test, unlabelled or blank")
    return SPLIT_BY_SYNONYM[_normalize_split_name(name)]
