"""The normalization of members' margins, and their combination into calibrated logits."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator

LEAD_OFFSET = 0.1  # keeps the divisor positive when all classes tie


def compute_spread(margins: Tensor, communicator: Communicator) -> float:
    """Return the root mean square of row-centered `margins` over all workers, or 1 if it is 0.

    Members' margins are comparable once each is divided by its spread.
    """
    centered = margins.double() - margins.mean(dim=1, keepdim=True)
    local_sums = communicator.to_tensor([centered.square().sum().item(), centered.numel()])
    square_sum, count = communicator.all_reduce(local_sums)
    return (square_sum / count).sqrt().item() or 1.0


def combine_margins(weighted_margins: Sequence[Tensor], scale: float, damping: float) -> Tensor:
    """Return the calibrated sum. Its rounding depends on the order of `weighted_margins`."""
    return calibrate_margins(torch.stack(list(weighted_margins)).sum(dim=0), scale, damping)


def calibrate_margins(margins: Tensor, scale: Tensor | float, damping: Tensor | float) -> Tensor:
    """Return logits = scale * m / (max(m) + LEAD_OFFSET)^damping for each centered row m.

    With a scale alone, rows with a large maximum are overconfident and the others underconfident.
    """
    centered = margins - margins.mean(dim=1, keepdim=True)
    return scale * centered / (centered.amax(dim=1, keepdim=True) + LEAD_OFFSET) ** damping
