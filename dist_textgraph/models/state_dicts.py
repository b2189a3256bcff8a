"""Conversion between torch tensors and the NumPy arrays of a `ModelState`."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def convert_to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    """Return contiguous host arrays. Those of contiguous CPU tensors share their memory."""
    return {name: tensor.contiguous().numpy(force=True) for name, tensor in tensors.items()}


def convert_to_tensors(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Tensor]:
    """Return CPU tensors that share the memory of `arrays`."""
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
