"""`GradientBuffers`: gradients at fixed addresses, all-reduced while the backward pass runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from dist_textgraph.distributed.communicator import Communicator, PendingAllReduce
from dist_textgraph.runtime.transfer import copy_to_device

BUCKET_BYTES = 25 * 2**20
ALIGNMENT = 4  # elements; the fused Adam kernel is vectorized only for 16-byte aligned tensors


class SummedGradients(NamedTuple):
    dense: list[Tensor]
    """Tensors that together hold the gradients of all parameters but the table."""

    table_values: Tensor
    """The gradient of the table rows that any worker read, (rows, width)."""

    table_rows: Tensor
    """The indices of those rows, ascending."""


@dataclass
class _Bucket:
    """The gradients of consecutive parameters, which one all-reduce sums."""

    start: int
    stop: int
    ready_events: list[torch.cuda.Event] = field(default_factory=list)
    ready_time: int = 0
    """How many gradients had been computed when this bucket received its latest."""


class GradientBuffers:
    """Gives each parameter a permanent `.grad`, into which a CUDA graph can accumulate.

    A replayed backward pass runs no Python hooks, so they cannot start the all-reduces as they do
    in `DistributedDataParallel`. Instead a hook records a CUDA event after each gradient, which is
    captured as a node of the graph. The host enqueues the pass and then all the all-reduces, and
    each of those waits on the GPU for only its own bucket's events.
    """

    def __init__(
        self, communicator: Communicator, parameters: Sequence[Tensor], table: Tensor | None
    ) -> None:
        self.communicator, self.table = communicator, table
        sizes = [weight.numel() + -weight.numel() % ALIGNMENT for weight in parameters]
        self.buffer = parameters[0].new_zeros(sum(sizes))
        self._buckets, self._clock = [_Bucket(0, 0)], count(1)
        self._hooks: list[RemovableHandle] = []
        for weight, size in zip(parameters, sizes, strict=True):
            bucket = self._buckets[-1]
            if self.buffer[bucket.start : bucket.stop].nbytes >= BUCKET_BYTES:
                self._buckets.append(bucket := _Bucket(bucket.stop, bucket.stop))
            weight.grad = self.buffer[bucket.stop : bucket.stop + weight.numel()].view_as(weight)
            bucket.stop += size
            if communicator.world_size > 1:
                self._register_hook(weight, bucket)
        if table is not None:
            table.grad = torch.zeros_like(table)
        device = self.buffer.device
        self._stream = torch.cuda.Stream(device) if self.buffer.is_cuda else None
        self.clear()

    def all_reduce(self, table_rows: ArrayLike) -> SummedGradients:
        """Sum the gradients over the workers without waiting for the GPU. A collective.

        `table_rows` lists, on the host, every table row that this worker read since the last call.
        The table's gradient is moved into the result.
        """
        pending = self._start_all_reduces() if self.communicator.world_size > 1 else []
        values, rows = self.buffer.new_empty(0, 0), self.buffer.new_empty(0, dtype=torch.int64)
        if self.table is not None:
            assert self.table.grad is not None
            is_read = np.zeros(len(self.table), np.int32)
            is_read[np.asarray(table_rows, np.int64)] = 1
            union = np.flatnonzero(self.communicator.all_reduce_counts(is_read))
            rows = copy_to_device(union, self.buffer.device)
            values = self.communicator.all_reduce(self.table.grad.index_select(0, rows))
            self.table.grad.index_fill_(0, rows, 0)
        for reduction in pending:
            reduction.wait()
        return SummedGradients([self.buffer], values, rows)

    def clear(self) -> None:
        """Zero the dense gradients in place."""
        self.buffer.zero_()
        if self._stream is not None:  # a bucket with no new gradient waits for nothing else
            self._stream.wait_stream(torch.cuda.current_stream(self.buffer.device))

    def remove_hooks(self) -> None:
        """Detach from the parameters, before another instance takes them over."""
        for hook in self._hooks:
            hook.remove()

    def _register_hook(self, weight: Tensor, bucket: _Bucket) -> None:
        events = [torch.cuda.Event(external=True)] if weight.is_cuda else []
        bucket.ready_events += events

        def mark_ready(_: Tensor) -> None:
            bucket.ready_time = next(self._clock)
            for event in events:
                event.record()

        self._hooks.append(weight.register_post_accumulate_grad_hook(mark_ready))

    @cached_property
    def _ordered_buckets(self) -> list[_Bucket]:
        """In the order in which the first backward pass completed them. The same on all ranks."""
        times = self.communicator.all_reduce_counts([bucket.ready_time for bucket in self._buckets])
        return [self._buckets[index] for index in np.argsort(times, kind="stable")]

    def _start_all_reduces(self) -> list[PendingAllReduce]:
        pending = []
        with torch.get_device_module(self.buffer.device).stream(self._stream):
            for bucket in self._ordered_buckets:
                for event in bucket.ready_events:
                    event.wait()
                gradients = self.buffer[bucket.start : bucket.stop]
                pending.append(self.communicator.start_all_reduce(gradients))
        return pending
