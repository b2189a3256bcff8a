"""Graph text classifiers, from one laptop to a GPU cluster."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dist_textgraph.classifier import TextGraphClassifier

__version__ = "0.1.0"
__all__ = ["TextGraphClassifier"]


def __getattr__(name: str) -> Any:
    """Import the classifier on first access, so that `--help` does not import torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dist_textgraph.classifier import TextGraphClassifier

    return TextGraphClassifier
