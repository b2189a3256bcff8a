"""`Communicator`: collective operations over the workers of a job."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from dist_textgraph.monitoring.clocks import CudaStreamClock
from dist_textgraph.monitoring.phase_timer import PhaseTimer
from dist_textgraph.runtime.allocation import allocate_rows_like

# torch 2.13 renames these two collectives and deprecates the old names.
_all_gather_single = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
_reduce_scatter_single = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


@dataclass(frozen=True)
class PendingAllReduce:
    """An all-reduce in progress. `tensor` must not be read or written before `wait` returns."""

    tensor: Tensor
    work: "dist.Work | None"
    timer: PhaseTimer

    def wait(self) -> Tensor:
        """Return the summed tensor. On a GPU this blocks the current stream, not the host."""
        if self.work is not None:
            with self.timer("synchronisation"):
                self.work.wait()
        return self.tensor


@dataclass(frozen=True)
class Communicator:
    """Collectives on torch's default process group. With one worker, each is the identity.

    All workers must make the same calls in the same order, with tensors on the same type of device.
    CUDA tensors use NCCL and CPU tensors use Gloo. Counts, Arrow rows and barriers always use the
    CPU, so they never wait for the GPU.
    """

    rank: int = 0
    world_size: int = 1
    device: str = "cpu"
    timer: PhaseTimer = field(default_factory=PhaseTimer)

    def __post_init__(self) -> None:
        # An NCCL call returns once it is enqueued, so the host's clock would miss the wait.
        if self.world_size > 1 and self.device != "cpu":
            self.timer.reset(CudaStreamClock(self.device))

    def to_tensor(self, values: ArrayLike) -> Tensor:
        """Copy `values` to this worker's device."""
        return torch.tensor(np.asarray(values), device=self.device)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Sum `tensor` over the workers, in place, and return it."""
        if self.world_size > 1:
            with self.timer("synchronisation"):
                dist.all_reduce(tensor)
        return tensor

    def start_all_reduce(self, tensor: Tensor) -> PendingAllReduce:
        """Start `all_reduce(tensor)` in the background. An autograd hook may call this."""
        work = dist.all_reduce(tensor, async_op=True) if self.world_size > 1 else None
        return PendingAllReduce(tensor, work, self.timer)

    def all_gather(self, shards: Tensor) -> Tensor:
        """Fill the contiguous `shards` in place, and return it. Rank r supplies `shards[r]`."""
        if self.world_size == 1:
            return shards
        with self.timer("synchronisation"):
            if _uses_nccl(shards):
                _all_gather_single(shards.view(-1), shards[self.rank].view(-1))
            else:  # Gloo's all-gather makes two more copies of the data than broadcasts do
                ranks = range(self.world_size)
                for work in [dist.broadcast(shards[rank], rank, async_op=True) for rank in ranks]:
                    work.wait()
        return shards

    def reduce_scatter(self, shards: Tensor, out: Tensor) -> Tensor:
        """Set `out` to the sum of every worker's `shards[self.rank]`, and return it.

        `shards` has shape (world_size, n, ...). `out` is contiguous and has at most n rows; the
        remaining rows of the shard are padding.
        """
        shard_shape = shards.shape[1:]
        if self.world_size > 1 and _uses_nccl(shards):
            total = out if out.shape == shard_shape else out.new_empty(shard_shape)
            with self.timer("synchronisation"):
                _reduce_scatter_single(total.view(-1), shards.reshape(-1))
            return out if total is out else out.copy_(total[: len(out)])
        # An all-to-all sends each shard once, and the sum is then in rank order.
        row_counts = [shard_shape[0]] * self.world_size
        received = self.all_to_all(shards.flatten(0, 1), row_counts, row_counts)
        return torch.sum(received.view(shards.shape)[:, : len(out)], dim=0, out=out)

    def all_to_all(
        self, rows: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int]
    ) -> Tensor:
        """Send the next `send_counts[r]` rows to rank r, and return `receive_counts[r]` from it."""
        if self.world_size == 1:
            return rows
        received = allocate_rows_like(rows, sum(receive_counts))
        with self.timer("synchronisation"):
            dist.all_to_all_single(
                received, rows.contiguous(), list(receive_counts), list(send_counts)
            )
        return received

    def barrier(self) -> None:
        """Block until every worker has called this. Enqueued GPU work may still be running."""
        self.all_reduce_counts(0)

    def all_reduce_counts(self, local_counts: ArrayLike) -> NDArray[np.int64]:
        """Return the sum of every worker's `local_counts`."""
        return self.all_reduce(torch.tensor(np.asarray(local_counts))).numpy()

    def all_gather_counts(self, local_counts: ArrayLike) -> NDArray[np.int64]:
        """Return every worker's `local_counts`, stacked in rank order."""
        shards = np.stack([np.asarray(local_counts)] * self.world_size)
        return self.all_gather(torch.tensor(shards)).numpy()

    def all_gather_rows(self, local_rows: pa.RecordBatch) -> pa.RecordBatch:
        """Return every worker's `local_rows`, concatenated in rank order."""
        return pa.concat_batches(self.all_to_all_rows([local_rows] * self.world_size))

    def all_to_all_rows(self, batches: Sequence[pa.RecordBatch]) -> Sequence[pa.RecordBatch]:
        """Send `batches[r]` to rank r, and return the batch received from each rank."""
        if self.world_size == 1:
            return batches
        messages = [np.frombuffer(batch.serialize(), np.uint8) for batch in batches]
        byte_counts = self.all_gather_counts([len(message) for message in messages])
        send_counts = byte_counts[self.rank].tolist()
        receive_counts = byte_counts[:, self.rank].tolist()
        payload = torch.from_numpy(np.concatenate(messages))
        return [
            pa.ipc.read_record_batch(pa.py_buffer(message.numpy()), batches[0].schema)
            for message in self.all_to_all(payload, send_counts, receive_counts).split(
                receive_counts
            )
        ]


def _uses_nccl(tensor: Tensor) -> bool:
    return tensor.is_cuda
