"""Word segmentation for the scripts that have no spaces.

Chinese uses rjieba, a Rust port of jieba that is over ten times as fast. Japanese, Thai, Lao, Khmer
and Burmese use ICU's dictionaries.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import regex

UserDictionary = Mapping[str, int | None]
"""Maps a word to its jieba frequency. None keeps the word whole, and 0 forces a split."""

Segmenter = Callable[[str], list[str]]

HAN_RANGES = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
KANA_RANGES = "\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff"
_SOUTHEAST_ASIAN_RANGES = r"\p{Line_Break=Complex_Context}"
UNSPACED_RANGES = HAN_RANGES + KANA_RANGES + _SOUTHEAST_ASIAN_RANGES
UNSPACED_RUN = f"[{HAN_RANGES}{KANA_RANGES}]+|{_SOUTHEAST_ASIAN_RANGES}+"

UNSPACED_RUN_PATTERN = regex.compile(UNSPACED_RUN)
SOUTHEAST_ASIAN_RUN_PATTERN = regex.compile(f"{_SOUTHEAST_ASIAN_RANGES}+")
_HAN_RUN_PATTERN = regex.compile(f"[{HAN_RANGES}]+")
_LETTER_RUN_PATTERN = regex.compile(
    rf"(?V1)(?P<unspaced>{UNSPACED_RUN})|[\p{{L}}\p{{M}}--[{UNSPACED_RANGES}]]+"
)
_ALPHANUMERIC_PATTERN = re.compile(r"([a-zA-Z0-9]+(?:\.\d+)?%?)")


def load_segmenter(dictionary: UserDictionary) -> Segmenter:
    """Return a function that splits a text into words as jieba does with the user `dictionary`."""
    import rjieba  # deferred: the import loads a dictionary that only Chinese needs

    # The module's functions share one default dictionary, which must not be modified.
    segmenter: Any = rjieba.Jieba() if dictionary else rjieba
    for word, frequency in dictionary.items():
        # rjieba takes the logarithm of each frequency, and sums the frequencies in 64 bits.
        segmenter.add_word(word, None if frequency is None else min(frequency or 1, 2**40), None)

    def split_word(word: str) -> Iterable[str]:
        """Split `word` further where jieba would and rjieba does not."""
        if dictionary.get(word) == 0:  # unknown-word detection ignores a frequency of 0
            return word
        if word.isascii() and not segmenter.has_word(word):  # rjieba would keep "3-4" whole
            return filter(None, _ALPHANUMERIC_PATTERN.split(word))
        return [word]

    return lambda text: [part for word in segmenter.cut(text) for part in split_word(word)]


def load_multilingual_segmenter(dictionary: UserDictionary) -> Segmenter:
    """Extend `load_segmenter` to the scripts that jieba would split into single letters."""
    segment_chinese = load_segmenter(dictionary)

    def segment_text(text: str) -> list[str]:
        words, start = [], 0
        for run in _LETTER_RUN_PATTERN.finditer(text):
            if not (run[0].isascii() or _HAN_RUN_PATTERN.fullmatch(run[0])):
                words += segment_chinese(text[start : run.start()])
                words += segment_run(run[0]) if run["unspaced"] else [run[0]]
                start = run.end()
        return words + segment_chinese(text[start:])

    return segment_text


def segment_run(run: str) -> list[str]:
    """Split a match of `UNSPACED_RUN` into words. Han characters without kana are Chinese."""
    if _HAN_RUN_PATTERN.fullmatch(run):
        return _load_default_segmenter()(run)
    from icu4py.breakers import WordBreaker  # deferred: only these scripts need ICU's 40 MB

    return list(WordBreaker(run, "en"))  # the script selects the dictionary, not the locale


@cache
def _load_default_segmenter() -> Segmenter:
    return load_segmenter({})
