"""Selection of the torch device. `torch` is imported only if a GPU may be used."""

import logging
import warnings
from functools import cache

from dist_textgraph.errors import InputError

NO_CUDA_DEVICE = "torch finds no CUDA device"

log = logging.getLogger(__name__)


def resolve_local_device(requested_device: str) -> str:
    """Return "cpu" or "cuda" for a value of `execution.device`."""
    if requested_device == "cpu":
        return "cpu"
    reason = diagnose_cuda()
    if reason is None:
        return "cuda"
    if requested_device == "cuda":
        raise InputError(f"the device is cuda, but {reason}")
    if reason != NO_CUDA_DEVICE:
        _warn_once(f"Using the CPU, because {reason}")
    return "cpu"


def count_gpus() -> int:
    """Return the number of visible GPUs, usable or not, without creating a CUDA context."""
    import torch

    return torch.cuda.device_count()


def diagnose_cuda() -> str | None:
    """Return one line that says why torch cannot use CUDA in this process, or None if it can."""
    import torch

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "CUDA initialization")  # reported below, in one line
        if torch.cuda.is_available():
            return None
        # `device_count` asks NVML, which also lists GPUs whose driver is too old for this build.
        if not torch.cuda.device_count():
            return NO_CUDA_DEVICE
    try:
        torch.cuda.init()
    except RuntimeError as error:
        first_sentence = str(error).partition("\n")[0].partition(". ")[0]
        return (
            f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use the GPU: "
            f"{first_sentence}. Update the driver, or install a torch build that supports it"
        )
    return None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
