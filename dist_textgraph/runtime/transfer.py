"""Host-to-device copies that do not wait for the device."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def copy_to_device(values: ArrayLike, device: torch.device | str) -> Tensor:
    """Return a copy of `values` on `device`. For a GPU, the copy is enqueued from pinned memory."""
    tensor = torch.tensor(np.asarray(values))
    if torch.device(device).type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)
