"""numba kernels: the CPU back end, and the inner loops of graph building."""
