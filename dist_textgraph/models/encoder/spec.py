"""The resources that a pretrained encoder adds to a model's plan."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerSpec
from dist_textgraph.models.spec import ResourcePlan

if TYPE_CHECKING:
    from dist_textgraph.config.settings import Settings


def add_encoder_resources(plan: ResourcePlan, settings: Settings) -> ResourcePlan:
    """Return `plan` with the refresh actors that embed the corpus."""
    refresh = settings.refresh
    is_overlapped = refresh.mode == "overlapped"
    if refresh.actors is None:
        min_count, max_count = int(is_overlapped), settings.execution.workers
    else:
        min_count = max_count = refresh.actors
    no_gpu_hint = ". Set refresh.device=cpu, or refresh.mode=before with refresh.actors=0"
    actors = AuxiliaryWorkerSpec(
        "refresh actor", min_count, max_count, refresh.device, is_overlapped, no_gpu_hint
    )
    return replace(
        plan,
        auxiliary_workers=actors,
        estimate_cpu_seconds=lambda graph, thread_count: math.inf,
        out_of_memory_hint="set encoder.micro_batch_size",
    )
