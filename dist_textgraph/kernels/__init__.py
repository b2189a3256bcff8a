"""Compute kernels. `cpu` (numba), `triton` and `reference` (plain torch) are the back ends.

The package `__init__` files import nothing, because graph building uses `cpu` without torch.
"""

MAX_FUSED_OUTPUT_WIDTH = 32
"""The widest projection that the CPU fuses. A wider one is compute-bound, so BLAS is faster."""
