"""Conversion of Python strings to valid Unicode."""


def replace_surrogates(text: str) -> str:
    """Join surrogate pairs, and replace each unpaired surrogate, which UTF-8 lacks, with U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
