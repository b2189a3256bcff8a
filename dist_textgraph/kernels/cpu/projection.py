"""Y = (relu(H) * mask) W in one pass, for H (rows, width) and W^T (outputs, width).

H is usually much wider than Y, so reading it dominates the cost. Each row is activated in cache
and never stored; the backward pass recomputes it.
"""

import numba
import numpy as np
from numba import prange
from numba.extending import register_jitable
from numpy.typing import NDArray

from dist_textgraph.kernels.cpu.dropout import DropoutArguments
from dist_textgraph.kernels.cpu.jit import jit_parallel
from dist_textgraph.kernels.random import generate_random_int
from dist_textgraph.runtime.allocation import allocate_aligned

FloatArray = NDArray[np.float32]


def compute_projection(
    hidden: FloatArray, weight: FloatArray, dropout: DropoutArguments
) -> FloatArray:
    """Return Y, (rows, outputs). `weight` is W^T."""
    output = allocate_aligned(len(hidden), len(weight))
    _run_forward(hidden, weight, dropout, output, numba.get_num_threads())
    return output


def backpropagate_projection(
    hidden: FloatArray, weight: FloatArray, dropout: DropoutArguments, output_gradient: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the gradients with respect to H and W^T."""
    hidden_gradient = allocate_aligned(*hidden.shape)
    thread_gradients = np.zeros((numba.get_num_threads(), *weight.shape), np.float32)
    _run_backward(hidden, weight, dropout, output_gradient, hidden_gradient, thread_gradients)
    return hidden_gradient, thread_gradients.sum(axis=0)


@register_jitable
def _activate_row(
    values: FloatArray, node: int, key: int, threshold: int, activations: FloatArray
) -> None:
    for unit in range(len(values)):
        activations[unit] = np.float32(0) if values[unit] <= 0 else values[unit]
    if threshold:
        for unit in range(len(values)):
            is_dropped = np.uint32(generate_random_int(key, node, unit)) < np.uint32(threshold)
            activations[unit] = np.float32(0) if is_dropped else activations[unit]


@jit_parallel
def _run_forward(
    hidden: FloatArray,
    weight: FloatArray,
    dropout: DropoutArguments,
    output: FloatArray,
    thread_count: int,
) -> None:
    nodes, key, threshold = dropout
    for thread in prange(thread_count):
        activations = np.empty(hidden.shape[1], np.float32)
        first_row = len(hidden) * thread // thread_count
        for row in range(first_row, len(hidden) * (thread + 1) // thread_count):
            _activate_row(hidden[row], nodes[row], key, threshold, activations)
            for column in range(len(weight)):
                column_weights = weight[column]
                total = np.float32(0)
                for unit in range(len(activations)):
                    total += activations[unit] * column_weights[unit]
                output[row, column] = total


@jit_parallel
def _run_backward(
    hidden: FloatArray,
    weight: FloatArray,
    dropout: DropoutArguments,
    output_gradient: FloatArray,
    hidden_gradient: FloatArray,
    thread_gradients: FloatArray,
) -> None:
    nodes, key, threshold = dropout
    thread_count = len(thread_gradients)
    for thread in prange(thread_count):
        activations = np.empty(hidden.shape[1], np.float32)
        first_row = len(hidden) * thread // thread_count
        for row in range(first_row, len(hidden) * (thread + 1) // thread_count):
            _activate_row(hidden[row], nodes[row], key, threshold, activations)
            row_gradient = hidden_gradient[row]
            row_gradient[:] = 0
            for column in range(len(weight)):
                gradient = output_gradient[row, column]
                if gradient == 0:  # true for every unlabelled document
                    continue
                column_weights, column_gradient = weight[column], thread_gradients[thread, column]
                for unit in range(len(activations)):
                    row_gradient[unit] += gradient * column_weights[unit]
                    column_gradient[unit] += gradient * activations[unit]
            for unit in range(len(activations)):
                row_gradient[unit] = row_gradient[unit] if activations[unit] > 0 else np.float32(0)
