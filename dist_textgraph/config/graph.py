"""Settings of the corpus graph's edges."""

from pydantic import Field

from dist_textgraph.config.section import SettingsSection


class GraphSettings(SettingsSection):
    path: str | None = None
    """A graph that `build` stored, to train on instead of building one."""

    word_edges: bool = True
    """Join words whose pointwise mutual information (PMI) is positive."""

    name_edges: bool = False
    """Join places by the cosine of their names."""

    window: int = Field(default=20, ge=2, le=256)  # a span's ends are stored in a byte each
    """The sliding window, in words, over which PMI is counted."""

    max_word_edges: int = Field(default=50_000_000, ge=2)
    """Above this many word-word edges, both directions counted, the weakest are pruned."""
