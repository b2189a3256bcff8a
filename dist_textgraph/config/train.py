"""Settings of training, and of the refresh of an encoder's vectors."""

from typing import Literal

from pydantic import Field, model_validator

from dist_textgraph.config.execution import Device
from dist_textgraph.config.section import SettingsSection

Engine = Literal["exact", "sampled"]


class TrainSettings(SettingsSection):
    epochs: int = Field(default=200, ge=1)
    """The maximum number of epochs."""

    patience: int = Field(default=10, ge=1)
    """Stop after this many epochs with no better validation score."""

    judge_by: Literal["loss", "accuracy"] = "loss"
    """The validation score that selects the best epoch."""

    solved_loss: float = Field(default=0.1, ge=0)
    """Also stop once every validation row is correct, and both losses are under this."""

    learning_rate: float = Field(default=0.02, gt=0)
    """Adam's learning rate, for all but an encoder and MaskGCN's table."""

    seed: int = Field(default=0, ge=0)
    """Determines the held-out rows, the initial weights and dropout."""

    engine: Engine | None = None
    """Full-batch or mini-batch training of a graph model. By default, exact if it fits."""

    batch_size: int | None = Field(default=None, ge=1)
    """Global rows a step: `degraph` 32 a GPU, `maskgcn` 8 to 128, sampled 1,024 to 16,384."""

    fanout: int | None = Field(default=None, ge=1)
    """Sampled engine: the maximum neighbours sampled for a word. By default 64 or more."""


class RefreshSettings(SettingsSection):
    mode: Literal["before", "overlapped"] = "before"
    """Embed the corpus before each epoch, or during the one before, with weights an epoch older."""

    actors: int | None = Field(default=None, ge=0)
    """Ray actors that embed it; with 0 the workers do. By default one a worker, if they fit."""

    device: Device = "auto"
    """Where those actors run. `auto` is the workers' kind of device."""

    @model_validator(mode="after")
    def _validate_actor_count(self) -> "RefreshSettings":
        if self.mode == "overlapped" and self.actors == 0:
            raise ValueError("refresh.mode=overlapped needs refresh.actors to be 1 or more, not 0")
        return self
