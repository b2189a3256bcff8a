"""numba decorators. Kernels are compiled once and cached on disk."""

from numba import njit

# For graph building: single-threaded and without the GIL, so that shards run concurrently.
jit_serial = njit(cache=True, nogil=True, error_model="numpy")
# For training: multi-threaded. The fastmath flags preserve NaN, so that divergence is detected.
jit_parallel = njit(
    cache=True,
    nogil=True,
    error_model="numpy",
    parallel=True,
    fastmath={"contract", "reassoc", "nsz"},
)
