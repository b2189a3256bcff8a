"""The results of the build's stages, which are stored so that an interrupted build can resume.

The file names and field names are part of the stored format.
"""

from typing import ClassVar

from pydantic import BaseModel

from dist_textgraph.graph.stored_graph import StoredBlock


class StageResult(BaseModel):
    """A JSON record in the build's work directory. It exists once its stage has finished."""

    file_name: ClassVar[str]


class VocabularyStageResult(StageResult):
    """The vocabulary size of each token kind, and the resolved `text.stop_words`."""

    file_name = "vocabulary.json"

    words: int
    terms: int
    phrases: int
    names: int
    stop_words: str


class DocumentStageResult(StageResult):
    """The document blocks, and the window counts that PMI needs."""

    file_name = "documents.json"

    blocks: list[StoredBlock]
    windows: int
    """The number of sliding windows in the corpus; 0 if word edges are disabled."""
    word_windows: list[int]
    """The number of windows that contain each word."""


class WordEdgeStageResult(StageResult):
    """The word-word blocks after pruning."""

    file_name = "wordedges.json"

    blocks: list[StoredBlock]
    sums: list[float]
    """The sum of each word's PMI weights."""
    pruned: int
    """The number of pruned edges, counting both directions."""
