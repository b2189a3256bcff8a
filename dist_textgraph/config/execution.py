"""Settings of where and how a job runs."""

from typing import Literal

from pydantic import Field

from dist_textgraph.config.section import SettingsSection

Device = Literal["auto", "cpu", "cuda"]


class ExecutionSettings(SettingsSection):
    workers: int = Field(default=1, ge=1)
    """Above one, the job runs on Ray: the cluster that it was submitted to, or a private one."""

    device: Device = "auto"
    """Where models run. `auto` uses a GPU if there is one, unless the job is faster without it."""

    threads: int | None = Field(default=None, ge=1)
    """CPU threads for each worker. By default, the cores divided among the workers."""

    cuda_graphs: bool = True
    """Replay training steps on a GPU as CUDA graphs, which saves time and takes more memory."""

    checkpoint_seconds: float | None = Field(default=None, gt=0)
    """The time between checkpoints. By default 60, or more if they would take over 2% of it."""

    retries: int = Field(default=5, ge=0)
    """The maximum number of restarts of the workers, and of each actor within a stage."""

    wait_seconds: float = Field(default=600, ge=0)
    """How long a running job waits for storage to work again, or for a lost host's replacement."""

    metrics_port: int | None = Field(default=None, ge=0, le=65535)
    """Serve Prometheus metrics on this port. 0 selects a free port."""

    metrics_host: str = "127.0.0.1"
    """The address of the metrics endpoint. `0.0.0.0` is all interfaces."""

    metrics_linger_seconds: float = Field(default=30, ge=0)
    """How long an ended job waits for its final metrics to be scraped."""
