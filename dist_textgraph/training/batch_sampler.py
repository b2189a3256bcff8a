"""`LengthBucketSampler`: global batches of similar lengths, divided evenly among the workers.

The training rows are sorted by length, and the row at sorted position p goes to worker
p % world_size. A batch takes one position from each residue modulo the batch size, so it is the
same for any number of workers, and every worker gets an equal part of it.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.kernels.random import generate_random_int, make_key

BATCHES_PER_BUCKET = 8
"""Neighboring batches whose rows are shuffled together. More would need more padding."""

RowIndices = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    indices: RowIndices
    """This worker's rows, shortest first, as indices into the result of `distribute_rows`."""

    global_row_count: int


class LengthBucketSampler:
    def __init__(
        self, communicator: Communicator, lengths: NDArray[np.int64], batch_size: int, seed: int
    ) -> None:
        """`lengths` are those of the training rows in this worker's partition. A collective."""
        self.communicator, self.batch_size, self.seed = communicator, batch_size, seed
        rank, world_size = communicator.rank, communicator.world_size
        row_counts = communicator.all_gather_counts(len(lengths))
        self.global_row_count, first_row = int(row_counts.sum()), row_counts[:rank].sum()
        local_slice = slice(first_row, first_row + len(lengths))
        all_lengths = np.zeros(self.global_row_count, np.int64)
        all_lengths[local_slice] = lengths
        all_lengths = communicator.all_reduce_counts(all_lengths)
        # Ties are broken at random: a file may be sorted by label, and truncated rows all tie.
        tie_breakers = generate_random_int(make_key(seed, "order"), np.arange(len(all_lengths)), 0)
        positions = np.argsort(np.lexsort((tie_breakers, all_lengths)))
        owners = positions % world_size
        self._indices_by_destination = [
            np.flatnonzero(owners[local_slice] == destination) for destination in range(world_size)
        ]
        self._received_order = np.argsort(positions[owners == rank])

    @property
    def batch_count(self) -> int:
        return -(-self.global_row_count // self.batch_size)

    def distribute_rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Exchange the partition's training rows for those that this worker trains on."""
        outgoing = [rows.take(indices) for indices in self._indices_by_destination]
        received = pa.concat_batches(self.communicator.all_to_all_rows(outgoing))
        return received.take(self._received_order)

    def get_batches(self, epoch: int) -> list[Batch]:
        generator = np.random.default_rng(make_key(self.seed, "batches", epoch))
        grid = np.arange(self.batch_count * self.batch_size).reshape(self.batch_count, -1)
        first_bucket_size = generator.integers(BATCHES_PER_BUCKET) + 1
        for bucket in np.split(
            grid, range(first_bucket_size, self.batch_count, BATCHES_PER_BUCKET)
        ):
            generator.permuted(bucket, axis=0, out=bucket)
        rank, world_size = self.communicator.rank, self.communicator.world_size
        batches = []
        for grid_row in generator.permutation(grid):
            positions = np.sort(grid_row[grid_row < self.global_row_count])
            batches.append(
                Batch(positions[positions % world_size == rank] // world_size, len(positions))
            )
        return batches
