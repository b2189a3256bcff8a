"""Corpora that no setting was tuned to, derived from the packages that `make test` installs.

The English corpora are the libraries' docstrings and source files, labeled by library or by file.
The Chinese corpus is sampled from jieba's dictionary in proportion to its word frequencies.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

LIBRARIES = ("torch", "scipy", "sklearn", "pandas", "numpy", "ray", "sympy", "transformers")
DOCSTRING_PATTERN = re.compile(
    r'(?:def|class) (\w+)[^"]{0,2000}?:\n\s+r?"""(.{40,}?)"""', re.DOTALL
)
DOCUMENT_COUNT, MIN_LONG_DOCUMENT_LENGTH = 3000, 50_000


def _find_package_directory(library: str) -> Path:
    return Path(find_spec(library).origin).parent


def _read_source_files() -> Iterator[dict[str, str]]:
    for library in LIBRARIES:
        for file in sorted(_find_package_directory(library).rglob("*.py")):
            yield {"text": file.read_text(errors="replace"), "label": library, "file": str(file)}


@cache
def _read_docstrings() -> pd.DataFrame:
    rows = (
        source | {"text": text, "name": name.replace("_", " ")}
        for source in _read_source_files()
        for name, text in DOCSTRING_PATTERN.findall(source["text"])
    )
    return pd.DataFrame(rows).drop_duplicates("text").sample(frac=1, random_state=0)


def _select_two_classes() -> pd.DataFrame:
    return _read_docstrings().query("label in ('scipy', 'ray')").head(200)


def _select_500_classes() -> pd.DataFrame:
    rows = _read_docstrings()
    rows = rows[rows.file.isin(rows.file.value_counts().index[:500])].groupby("file").head(20)
    return rows.assign(label=pd.factorize(rows.file)[0].astype(str))


def _select_long_documents() -> pd.DataFrame:
    rows = pd.DataFrame(
        row for row in _read_source_files() if len(row["text"]) > MIN_LONG_DOCUMENT_LENGTH
    )
    return rows.sample(300, random_state=0).assign(name="")


def _generate_chinese_headlines() -> pd.DataFrame:
    """Sample 12 words a row. Every third word has a frequency rank equal to the label mod 10."""
    words = pd.read_csv(
        _find_package_directory("jieba") / "dict.txt", sep=" ", names=["word", "count", "tag"]
    )
    words, rng = words.nlargest(50_000, "count"), np.random.default_rng(0)
    labels = rng.integers(10, size=DOCUMENT_COUNT)
    word_ids = rng.choice(len(words), (DOCUMENT_COUNT, 12), p=words["count"] / words["count"].sum())
    word_ids[:, ::3] += labels[:, None] - word_ids[:, ::3] % 10
    tokens = words.word.to_numpy()[word_ids]
    columns = {"text": map("".join, tokens), "name": tokens[:, 0], "label": labels.astype(str)}
    return pd.DataFrame(columns)


CORPUS_FACTORIES: dict[str, Callable[[], pd.DataFrame]] = {
    "tiny": _select_two_classes,
    "real": lambda: _read_docstrings().head(DOCUMENT_COUNT),
    "tenfold": lambda: _read_docstrings().head(10 * DOCUMENT_COUNT),
    "500-classes": _select_500_classes,
    "long": _select_long_documents,
    "chinese": _generate_chinese_headlines,
}


def write_untuned_corpus(name: str, directory: Path) -> Path:
    """Write a corpus unless it exists. Every fourth row of each class is a test row."""
    if not (path := directory / f"{name}.parquet").exists():
        rows = CORPUS_FACTORIES[name]()[["text", "name", "label"]]
        is_test = rows.groupby("label").cumcount() % 4 == 3
        rows.assign(split=np.where(is_test, "test", "train")).to_parquet(path, index=False)
    return path
