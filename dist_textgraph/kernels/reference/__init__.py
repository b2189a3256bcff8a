"""Plain torch kernels: the oracle for the other back ends, and the fallback on a GPU."""
