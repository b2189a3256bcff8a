"""Tensor operations and autograd functions over the kernels."""
