"""`CapturedFunction`: replays a function's kernels as one CUDA graph for each input shape."""

import gc
import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

MAX_GRAPH_COUNT = 64  # for each function; a graph holds its own input buffers

log = logging.getLogger(__name__)

# After a failed capture, torch 2.11's pinned memory allocator keeps a pointer to the graph.
_invalid_graphs: list[torch.cuda.CUDAGraph] = []


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class CapturedFunction:
    """Calls `function` eagerly for each new set of shapes, and replays a CUDA graph afterwards.

    The arguments are tensors on `device`, None, or tuples of those. `function` must not synchronize
    with the host, and every other tensor that it reads or updates must keep its address. Each call
    has the effects of exactly one call of `function`, on the random generator too. The graphs share
    a memory pool, so a result is valid only until the next call. On a CPU nothing is captured.

    New shapes run eagerly once there are `MAX_GRAPH_COUNT` graphs. If a capture fails, a warning is
    logged, and all later calls in this process are eager.
    """

    is_enabled: ClassVar[bool] = True
    """The value of execution.cuda_graphs for the job in this process."""

    has_failed: ClassVar[bool] = False

    def __init__(self, function: Callable[..., Tensor], device: torch.device | str) -> None:
        self.function, self.device = function, torch.device(device)
        self.captures: dict[Hashable, _Capture] = {}
        if self.device.type == "cuda":
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def __call__(self, *arguments: Any) -> Tensor:
        if self.device.type != "cuda" or not self.is_enabled or self.has_failed:
            return self.function(*arguments)
        leaves = tree_leaves(arguments)
        shapes = tuple(None if leaf is None else leaf.shape for leaf in leaves)
        if (capture := self.captures.get(shapes)) is None:
            if len(self.captures) >= MAX_GRAPH_COUNT:
                return self.function(*arguments)
            return self._call_and_capture(shapes, tree_map_only(Tensor, Tensor.clone, arguments))
        for buffer, leaf in zip(capture.inputs, leaves, strict=True):
            if leaf is not None:
                buffer.copy_(leaf)
        capture.graph.replay()
        return capture.output

    def _call_and_capture(self, shapes: Hashable, arguments: tuple[Any, ...]) -> Tensor:
        main_stream = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(main_stream)
        with torch.cuda.stream(self._stream):
            result = self.function(*arguments)
            try:
                self.captures[shapes] = self._capture_call(arguments)
            except Exception as error:  # capture runs no kernel, so `result` is unaffected
                # An invalid operation also makes `capture_end` fail, with a less specific error.
                reason = str(error.__context__ or error).strip().partition("\n")[0]
                log.warning(
                    "Continuing without CUDA graphs, as with execution.cuda_graphs=false, "
                    "because a capture failed: %s",
                    reason,
                )
                CapturedFunction.has_failed = True
                self.captures.clear()
        main_stream.wait_stream(self._stream)
        return result

    def _capture_call(self, arguments: tuple[Any, ...]) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.empty_cache()  # the allocator cannot free cached blocks during capture
        with _pause_garbage_collection():  # destroying an old graph would invalidate the capture
            with self._recover_on_error(graph):
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                output = self.function(*arguments)
            finally:
                with self._recover_on_error(graph):
                    graph.capture_end()
        return _Capture(graph, tree_leaves(arguments), output)

    @contextmanager
    def _recover_on_error(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        """Undo the setup that `capture_begin` or `capture_end` leaves in place when it raises."""
        try:
            yield
        except Exception:
            _invalid_graphs.append(graph)
            device_index = self._stream.device.index
            with suppress(RuntimeError):  # raised if torch has already stopped using the pool
                torch._C._cuda_endAllocateToPool(device_index, self._pool)
                torch._C._cuda_releasePool(device_index, self._pool)
            # The generator may still be in capture mode, where eager dropout raises an error. A
            # clone has the same seed and offset. Existing graphs must not be replayed after this.
            generator = torch.cuda.default_generators[device_index]
            generator.graphsafe_set_state(generator.clone_state())
            raise


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
