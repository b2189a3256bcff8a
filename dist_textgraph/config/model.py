"""Settings of the models, the pretrained encoder and MaskGCN's embedding table."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from dist_textgraph.config.section import (
    COMMA_SEPARATED,
    FilePath,
    NameOrDirectory,
    SettingsSection,
)
from dist_textgraph.config.text import MAX_VOCABULARY_SIZE

GraphName = Literal["characters", "words", "arcs"]


class ModelSettings(SettingsSection):
    name: str = "auto"
    """`auto`, `textgcn`, `poi`, `degraph`, `maskgcn` or `linear`."""

    hidden: int = Field(default=200, ge=1, le=4096)
    """The width of a graph model's hidden layers, or of each direction of MaskGCN's LSTM."""

    layers: int = Field(default=2, ge=1, le=16)
    """The number of graph convolutions."""

    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The fraction of hidden units dropped in training."""

    graph_weight: float = Field(default=0.6, ge=0, le=1)
    """DeGraph-Net's lambda: the graph branch's weight in a prediction. 0 is the encoder alone."""

    choose_graph_weight: bool = False
    """Train with `graph_weight`; predict with the multiple of 0.1 of least validation loss."""

    graphs: Annotated[tuple[GraphName, ...], COMMA_SEPARATED] = ("characters", "words", "arcs")
    """MaskGCN's blocks: by default `characters,words,arcs`. With none, it is a BiLSTM."""

    masked_graphs: float = Field(default=0.1, ge=0, le=1)
    """MaskGCN's x1: the fraction of graphs that are masked in a training step."""

    masked_edges: float = Field(default=0.3, ge=0, le=1)
    """MaskGCN's x2: the fraction of edges removed from a masked graph."""

    negative_cosines: Literal["keep", "drop"] = "drop"
    """Whether MaskGCN's graphs have edges of negative weight."""

    alignment: Literal["spans", "padding"] = "spans"
    """MaskGCN's word i takes the mean of its characters' states, or as in the paper, the i-th."""

    linear_cost: float = Field(default=1.0, gt=0)
    """The linear model's C: the weight of its loss against its L2 penalty."""

    baseline: bool = True
    """Also fit the linear model, and report its score beside the graph model's."""

    @field_validator("name")
    @classmethod
    def _lowercase_name(cls, name: str) -> str:
        return name.lower()


class EncoderSettings(SettingsSection):
    name: NameOrDirectory | None = None
    """A Hugging Face encoder: its name on the hub, or its directory."""

    max_tokens: int = Field(default=128, ge=4)
    """Truncate the encoder's input to this, or to its own limit. The graph has the whole text."""

    pooling: Literal["first", "mean"] = "first"
    """A document's vector is the last layer's at its first token, or the mean over all of them."""

    frozen: bool = False
    """Embed the corpus once and do not fine-tune the encoder, which is fast on a CPU."""

    warmup_epochs: int = Field(default=2, ge=0)
    """The initial epochs of `train.epochs` that train only the encoder: at most all but one."""

    warmup_learning_rate: float | None = Field(default=None, gt=0)
    """The encoder's warm-up learning rate. By default 2e-5 × (768 / its width)², up to 5e-4."""

    learning_rate: float | None = Field(default=None, gt=0)
    """Its learning rate after the warm-up. By default 1e-5 × (768 / its width)², up to 5e-4."""

    micro_batch_size: int | None = Field(default=None, ge=1)
    """Accumulate a step's gradient over micro-batches of this many documents, to save memory."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The encoder's compute type. `auto` uses `bfloat16` if native; on a CPU, only to train."""


class TableSettings(SettingsSection):
    vectors_path: FilePath | None = None
    """Pretrained vectors for MaskGCN: word2vec's text format, or Parquet with `token`, `vector`."""

    width: int = Field(default=300, ge=2, le=4096)
    """The width of MaskGCN's table, unless pretrained vectors set it."""

    learning_rate: float = Field(default=0.06, gt=0)
    """The table's learning rate. A row is updated only in the steps that read it."""

    missing: Literal["mean", "uniform"] = "mean"
    """The initial vector of a word with none: its characters' mean, or the paper's U(0, 1)."""

    min_count: int = Field(default=2, ge=1)
    """A word that is rarer in the training rows uses its characters' mean, unless pretrained."""

    max_tokens: int = Field(default=200_000, ge=1, le=MAX_VOCABULARY_SIZE)
    """Keep at most this many of the training rows' characters and words, the most frequent."""
