"""The choice of a kernel back end for each type of device, and for each large matrix.

A kernel may be wrong or slow on a GPU model that it was never tested on, so Triton's kernels are
used only after they have been compared with the reference back end on the device itself.
"""

import logging
import time
from typing import NamedTuple

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.kernels.backend import KernelBackend, LinearMap
from dist_textgraph.kernels.cpu.backend import CpuBackend
from dist_textgraph.kernels.reference.backend import ReferenceBackend
from dist_textgraph.kernels.verification import (
    MIXED_PRECISION_TOLERANCE,
    LayerShape,
    check_result,
    verify_backend,
)

TIMED_RUN_COUNT = 3

BACKENDS: dict[str, KernelBackend] = {"cpu": CpuBackend()}
"""The back end of each device type that this process has used."""

log = logging.getLogger(__name__)


class ProductChoice(NamedTuple):
    backend: KernelBackend
    product: LinearMap
    milliseconds: dict[str, float]
    """The duration of one product on each correct back end, if there was more than one to try."""


def get_backend(device: torch.device | str) -> KernelBackend:
    """Return the back end for `device`. The first call for a GPU synchronizes with it."""
    device = torch.device(device)
    if device.type not in BACKENDS:
        BACKENDS[device.type] = _select_gpu_backend(device)
    return BACKENDS[device.type]


def use_fallback_backend(device: torch.device | str) -> None:
    """Replace the back end for `device` with its fallback, if it has one."""
    backend = get_backend(device)
    BACKENDS[torch.device(device).type] = backend.fallback or backend


def verify_layer_kernels(device: torch.device | str, shape: LayerShape) -> None:
    """Switch `device` to its fallback back end unless the kernels for `shape` are correct."""
    if (backend := get_backend(device)).fallback:
        try:
            verify_backend(backend, torch.device(device), shape)
        except Exception as error:
            _warn_of_fallback(error)
            use_fallback_backend(device)


def select_product(matrix: csr_array, width: int, device: torch.device) -> ProductChoice:
    """Prepare `matrix` on the fastest correct back end, for operands of `width` columns."""
    backend = get_backend(device)
    if not (fallback := backend.fallback):
        return ProductChoice(backend, backend.prepare_mixed_precision_product(matrix, device), {})
    generator = torch.Generator(device).manual_seed(0)
    operand = torch.randn(matrix.shape[1], width, generator=generator, device=device)
    # The fallback's copy of the matrix is freed before the other one is prepared.
    expected, duration = _time_product(fallback.prepare_product(matrix, device), operand)
    milliseconds = {fallback.name: duration}
    try:
        product = backend.prepare_mixed_precision_product(matrix, device)
        actual, duration = _time_product(product, operand)
        check_result("product with the graph", actual, expected, MIXED_PRECISION_TOLERANCE)
        milliseconds[backend.name] = duration
        if duration < milliseconds[fallback.name]:
            return ProductChoice(backend, product, milliseconds)
    except Exception as error:
        _warn_of_fallback(error)
    return ProductChoice(fallback, fallback.prepare_product(matrix, device), milliseconds)


def _select_gpu_backend(device: torch.device) -> KernelBackend:
    try:
        from dist_textgraph.kernels.triton.backend import TritonBackend  # an optional dependency

        backend = TritonBackend()
        with torch.autocast(device.type, enabled=False):
            verify_backend(backend, device, LayerShape())
    except Exception as error:  # Triton's compiler and driver share no exception class
        _warn_of_fallback(error)
        return ReferenceBackend()
    return backend


def _warn_of_fallback(error: Exception) -> None:
    reason = str(error).strip().rpartition("\n")[2]
    log.warning("Using torch's kernels instead of Triton's: %s: %s", type(error).__name__, reason)


def _time_product(product: LinearMap, operand: Tensor) -> tuple[Tensor, float]:
    """Return the result and the shortest duration in milliseconds. The first run compiles."""
    result, durations = product(operand), []
    synchronize = torch.get_device_module(operand.device).synchronize
    for _ in range(TIMED_RUN_COUNT):
        synchronize(operand.device)
        start_time = time.perf_counter()
        product(operand)
        synchronize(operand.device)
        durations.append(time.perf_counter() - start_time)
    return result, 1000 * min(durations)
