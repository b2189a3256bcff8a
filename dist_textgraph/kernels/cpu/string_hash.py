"""A hash of Arrow strings that is identical in every process."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.kernels.cpu.jit import jit_serial

_FNV_OFFSET_BASIS, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


def hash_strings(strings: pa.Array) -> NDArray[np.uint64]:
    """Return the 64-bit FNV-1a hash of each string. A null hashes as the empty string."""
    strings = strings.fill_null("").cast(pa.large_string())
    _, offset_buffer, content_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    content = np.frombuffer(memoryview(content_buffer or b"").toreadonly(), np.uint8)
    return _hash_byte_ranges(offsets.copy(), content)


@jit_serial
def _hash_byte_ranges(offsets: NDArray[np.int64], content: NDArray[np.uint8]) -> NDArray[np.uint64]:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        state = np.uint64(_FNV_OFFSET_BASIS)
        for byte in content[offsets[index] : offsets[index + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(_FNV_PRIME)
        hashes[index] = state
    return hashes


@jit_serial
def hash_sequences(
    token_hashes: NDArray[np.uint64], ids: NDArray[np.int32], offsets: NDArray[np.int32]
) -> NDArray[np.uint64]:
    """Combine `token_hashes[ids[offsets[i]:offsets[i + 1]]]` in order. An empty sequence has 0."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        state = np.uint64(0)
        for token_id in ids[offsets[index] : offsets[index + 1]]:
            state = (state ^ (state >> np.uint64(29)) ^ token_hashes[token_id]) * np.uint64(
                _FNV_PRIME
            )
        hashes[index] = state
    return hashes
