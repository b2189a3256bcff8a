"""The thread count of numba and torch."""

import numba
import torch


def set_thread_count(thread_count: int) -> None:
    """Limit numba and torch. numba's limit applies only to the calling thread."""
    numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(thread_count)
