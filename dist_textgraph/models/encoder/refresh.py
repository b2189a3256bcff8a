"""`BankRefresher`: embeds the whole corpus with one encoder version, shard by shard."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise, zip_longest

import pyarrow as pa

from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerPool
from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.encoder.network import Encoder
from dist_textgraph.models.encoder.version import EncoderVersion
from dist_textgraph.runtime.devices import resolve_local_device
from dist_textgraph.training.controller import TrainingController

SHARD_ROW_COUNT = 1024
POLL_INTERVAL_SECONDS = 0.5


def split_into_shards(documents: DocumentRange) -> list[DocumentRange]:
    """Split at multiples of `SHARD_ROW_COUNT`, so most shards are the same at any world size."""
    start, stop = documents.start, documents.stop
    first_boundary = start - start % SHARD_ROW_COUNT + SHARD_ROW_COUNT
    boundaries = sorted({start, stop, *range(first_boundary, stop, SHARD_ROW_COUNT)})
    return [DocumentRange(documents.graph, *bounds) for bounds in pairwise(boundaries)]


@dataclass(frozen=True)
class _EmbedShardTask:
    """A refresh actor's task. It loads the encoder once for all the shards that it receives."""

    version: EncoderVersion
    device: str

    @cached_property
    def encoder(self) -> Encoder:
        return self.version.load_encoder(resolve_local_device(self.device))

    def __call__(self, shard: DocumentRange) -> None:
        if not self.version.has_vectors(shard):
            self.version.write_vectors(shard, self.encoder.embed_texts(shard.read_texts()))


class BankRefresher:
    """Builds banks on the refresh actors or, with none, on each worker for its own partition.

    All methods but `close` are collectives.
    """

    def __init__(
        self, graph: StoredGraph, controller: TrainingController, actors: AuxiliaryWorkerPool | None
    ) -> None:
        self.controller, self.communicator = controller, controller.communicator
        self.actors = actors
        partitions = DocumentRange.from_graph(graph).split_evenly(self.communicator.world_size)
        self._shards_by_rank = [split_into_shards(documents) for documents in partitions]
        self._dispatch_thread = ThreadPoolExecutor(1)
        self._futures: dict[EncoderVersion, Future[None]] = {}
        self._is_closed = False

    def build_bank(self, version: EncoderVersion) -> None:
        """Return when every shard of the bank of `version` is stored."""
        self.start_refresh(version)
        self.wait_for_refresh(version)

    def start_refresh(self, version: EncoderVersion, encoder: Encoder | None = None) -> None:
        """Start building the bank of `version`. With no actors, embed the local shards now.

        `encoder`, if given, has the weights of `version`. It is not used after this returns.
        """
        if not self.actors:
            with self.communicator.timer("refresh"):
                self._embed_local_shards(version, encoder)
        elif self.communicator.rank == 0:
            self._futures[version] = self._dispatch_thread.submit(
                self._embed_on_actors, self.actors, version
            )

    def wait_for_refresh(self, version: EncoderVersion) -> None:
        """Wait for the bank of `version`, handling checkpoints and stop requests meanwhile."""
        future = self._futures.pop(version, None)

        def is_running() -> bool:
            return bool(future and wait([future], POLL_INTERVAL_SECONDS).not_done)

        with self.communicator.timer("refresh"):
            while self.communicator.all_reduce_counts(is_running()):
                self.controller.handle_step_boundary()
            if future:
                future.result()
            self.communicator.barrier()

    def close(self) -> None:
        """Cancel the refreshes that are still running."""
        self._is_closed = True
        self._dispatch_thread.shutdown(cancel_futures=True)

    def _embed_local_shards(self, version: EncoderVersion, encoder: Encoder | None) -> None:
        """Embed the missing shards, each while a thread tokenizes the next."""
        get_encoder = cache(lambda: encoder or version.load_encoder(self.communicator.device))
        shards = self._shards_by_rank[self.communicator.rank]
        # A step boundary is a collective, so every rank passes the same number of them.
        boundaries = range(max(map(len, self._shards_by_rank)))

        def start_tokenizing(shard: DocumentRange) -> Future[pa.LargeListArray] | None:
            if version.has_vectors(shard):
                return None
            return tokenizer_thread.submit(get_encoder().tokenize_texts, shard.read_texts())

        with ThreadPoolExecutor(1) as tokenizer_thread:
            with_next = pairwise(chain(map(start_tokenizing, shards), [None]))
            futures = (future for future, _ in with_next)
            progress = self._report_progress(version, shards)
            for _, shard, future in zip_longest(boundaries, progress, futures):
                self.controller.handle_step_boundary()
                if shard and future:
                    version.write_vectors(shard, get_encoder().embed_tokens(future.result()))

    def _embed_on_actors(self, actors: AuxiliaryWorkerPool, version: EncoderVersion) -> None:
        shards = list(chain.from_iterable(self._shards_by_rank))
        results = actors.map(_EmbedShardTask(version, actors.device), shards)
        for _ in zip(self._report_progress(version, shards), results, strict=True):
            if self._is_closed:
                return

    def _report_progress(
        self, version: EncoderVersion, shards: list[DocumentRange]
    ) -> Iterator[DocumentRange]:
        for number, shard in enumerate(shards, start=1):
            self.controller.report_status(f"bank {version.number}, shard {number}/{len(shards)}")
            yield shard
