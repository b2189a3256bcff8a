"""Load balancing: long rows are split into runs of bounded length, one unit of work each."""

import torch
from torch import Tensor


def split_into_runs(group_lengths: Tensor, max_length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Split consecutive groups of items. Return each run's group, first item and length."""
    run_counts = -(-group_lengths // max_length)
    groups = torch.repeat_interleave(run_counts)
    first_runs = run_counts.cumsum(0) - run_counts
    index_in_group = torch.arange(len(groups), device=groups.device) - first_runs[groups]
    lengths = (group_lengths[groups] - index_in_group * max_length).clamp_(max=max_length)
    return groups, lengths.cumsum(0) - lengths, lengths
