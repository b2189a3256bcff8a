"""Cache-aligned output buffers."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CACHE_LINE_BYTES = 64


def allocate_aligned(*shape: int) -> NDArray[np.float32]:
    """Return an uninitialized float32 array that starts at a cache line.

    NumPy requests huge pages, so the first write is faster than to memory from torch.
    """
    byte_count = math.prod(shape) * 4
    memory = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[start : start + byte_count].view(np.float32).reshape(shape)


def allocate_rows_like(tensor: Tensor, row_count: int) -> Tensor:
    """Return an uninitialized tensor like `tensor`, but with `row_count` rows."""
    shape = (row_count, *tensor.shape[1:])
    if tensor.is_cpu and tensor.dtype == torch.float32:
        return torch.from_numpy(allocate_aligned(*shape))
    return tensor.new_empty(shape)
