"""Keyed randomness: each random value is a function of a key and a canonical id.

A value therefore does not depend on which worker generates it, or in what order.
"""

import hashlib
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from dist_textgraph.kernels.cpu.jit import jit_serial

RANDOM_INT_RANGE = 1 << 32
FIRST_MULTIPLIER, SECOND_MULTIPLIER, COLUMN_MULTIPLIER = 0x21F0AAAD, 0x735A2D97, 0x3C6EF35F
_UINT32_MASK = RANDOM_INT_RANGE - 1
_FEISTEL_ROUND_COUNT = 6


def make_key(*parts: int | str) -> int:
    """Return the 32-bit key of one use of randomness, such as (seed, "dropout", step, layer)."""
    return int.from_bytes(hashlib.sha256(" ".join(map(str, parts)).encode()).digest()[:4])


@register_jitable
def _mix_bits(bits: Any) -> Any:
    bits = ((bits ^ (bits >> 16)) * FIRST_MULTIPLIER) & _UINT32_MASK
    bits = ((bits ^ (bits >> 15)) * SECOND_MULTIPLIER) & _UINT32_MASK
    return bits ^ (bits >> 15)


@register_jitable
def generate_random_int(key: Any, node: Any, column: Any) -> Any:
    """Return an integer in [0, RANDOM_INT_RANGE) for scalars, or int64 arrays or tensors."""
    node_bits = _mix_bits((_mix_bits(node & _UINT32_MASK) + key) & _UINT32_MASK)
    return _mix_bits((node_bits + column * COLUMN_MULTIPLIER) & _UINT32_MASK)


@jit_serial
def generate_uniform(
    key: int, nodes: NDArray[np.int64], width: int, bound: float
) -> NDArray[np.float32]:
    """Return a (nodes, width) array of values that are uniform in [-bound, bound]."""
    output = np.empty((len(nodes), width), np.float32)
    for row, node in enumerate(nodes):
        for column in range(width):
            random_int = generate_random_int(key, node, column)
            output[row, column] = (random_int * (2 / RANDOM_INT_RANGE) - 1) * bound
    return output


@jit_serial
def permute_indices(key: int, indices: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """Apply a random permutation of range(size) to `indices`, without materializing it.

    A Feistel network permutes the next power of four, and is repeated until the result is below
    `size` (cycle walking).
    """
    half_bit_count = 1
    while 1 << 2 * half_bit_count < size:
        half_bit_count += 1
    half_mask = (1 << half_bit_count) - 1
    output = np.empty_like(indices)
    for position, index in enumerate(indices):
        while True:
            for round_index in range(_FEISTEL_ROUND_COUNT):
                left, right = index >> half_bit_count, index & half_mask
                round_bits = generate_random_int(key, right, round_index) & half_mask
                index = right << half_bit_count | left ^ round_bits
            if index < size:
                break
        output[position] = index
    return output
