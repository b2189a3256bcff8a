"""A hash shuffle through storage.

Each map task writes one file with a record batch per bucket. Each reduce task then reads one
bucket from every file, and so receives all the rows that have a given key.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dist_textgraph.kernels.cpu.string_hash import hash_strings
from dist_textgraph.storage.path import StoragePath


def write_buckets(
    path: StoragePath, rows: pa.RecordBatch, key_column: str, bucket_count: int
) -> None:
    """Partition `rows` by the hash of `key_column`, preserving row order within each bucket."""
    bucket_indices = (hash_strings(rows[key_column]) >> np.uint64(24)) % np.uint64(bucket_count)
    path.write_batches(*(rows.filter(bucket_indices == index) for index in range(bucket_count)))


def read_bucket(paths: Sequence[StoragePath], bucket_index: int) -> Iterator[pa.RecordBatch]:
    """Yield the batch at `bucket_index` from each file that `write_buckets` wrote."""
    return (path.read_batch(bucket_index) for path in paths)
