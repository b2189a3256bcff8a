"""Markdown tables on stdout."""

from collections.abc import Iterable
from statistics import mean, stdev


def format_percent(fractions: Iterable[float]) -> str:
    """Format the mean in percent, and the standard deviation if there are several values."""
    values = [100 * fraction for fraction in fractions]
    deviation = f" ± {stdev(values):.2f}" if len(values) > 1 else ""
    return f"{mean(values):.2f}{deviation}"


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
