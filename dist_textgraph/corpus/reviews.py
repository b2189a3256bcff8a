"""Append the text of each review to its place, with a distributed join through scratch storage.

1. The driver writes an index from the hash of each place's id to its row.
2. One task per review source looks up each review's row, and writes the reviews in buckets of
   consecutive rows.
3. One task per range of buckets concatenates each place's reviews and writes new shards.

No process loads all the reviews, and both places and reviews keep their order.
"""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpec
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.places import get_review_key_headers
from dist_textgraph.corpus.reader import read_source
from dist_textgraph.corpus.shards import (
    ROW_OVERHEAD_BYTES,
    Corpus,
    Shard,
    ShardMetadata,
    rebatch_by_size,
)
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError
from dist_textgraph.kernels.cpu.string_hash import hash_strings
from dist_textgraph.monitoring.progress import track_progress
from dist_textgraph.storage.path import StoragePath

MIN_PLACES_PER_BUCKET = 16
MAX_BUCKET_COUNT = 1024
MAX_BUCKET_BYTES = 1 << 30
BUCKET_FILE_BYTES = 64 << 20
"""The target size of the reviews in one bucket file."""
JOIN_TASK_BYTES = 32 << 20
"""The target size of the reviews that one join task loads."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _BucketFile:
    """A file of reviews with one record batch per bucket."""

    path: StoragePath
    bucket_bytes: NDArray[np.int64]
    """The size of each bucket's text, including one separator per review."""


@dataclass(frozen=True)
class _BucketedReviews:
    """The result of bucketing one review source."""

    files: list[_BucketFile]
    input_review_count: int


@dataclass(frozen=True)
class _JoinTask:
    """Consecutive buckets to join, and the files that have reviews in them."""

    buckets: range
    paths: list[StoragePath]


@dataclass(frozen=True)
class _JoinResult:
    """The shards that one join task wrote, and the number of reviews in them."""

    shards: list[ShardMetadata]
    joined_review_count: int


@dataclass(frozen=True)
class _ReviewJoiner:
    """The steps of the join. It is pickled with each task."""

    places: Corpus
    settings: DataSettings
    scratch_directory: StoragePath

    @property
    def bucket_offsets(self) -> NDArray[np.int64]:
        """The first row of each bucket, followed by the number of places."""
        place_count = self.places.row_count
        places_per_bucket = max(MIN_PLACES_PER_BUCKET, -(-place_count // MAX_BUCKET_COUNT))
        return np.r_[0:place_count:places_per_bucket, place_count]

    @property
    def index_path(self) -> StoragePath:
        return self.scratch_directory / "places.arrow"

    def write_index(self, executor: Executor) -> None:
        """Write the sorted hashes of the place ids, and the row of each hash."""
        hashes = np.concatenate(list(executor.map(_hash_shard_ids, self.places.shards)))
        index = pa.record_batch({"hash": np.sort(hashes), "row": hashes.argsort()})
        self.index_path.write_batches(index)

    def bucket_reviews(self, indexed_source: tuple[int, Source]) -> _BucketedReviews:
        """Write a source's reviews to bucket files, dropping those that match no place's hash."""
        source_index, source = indexed_source
        index = self.index_path.read_batch()
        place_hashes, place_rows = (column.to_numpy() for column in index.columns)
        bucket_offsets, files, input_review_count = self.bucket_offsets, [], 0

        def attach_place_rows(reviews: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal input_review_count
            input_review_count += len(reviews)
            review_hashes = hash_strings(reviews["id"])
            indices = place_hashes.searchsorted(review_hashes).clip(max=len(place_hashes) - 1)
            reviews = reviews.append_column("row", pa.array(place_rows[indices]))
            return reviews.filter(place_hashes[indices] == review_hashes)

        columns = _get_review_columns(self.settings)
        batches = map(attach_place_rows, read_source(source, columns, self.settings))
        for batch_index, reviews in enumerate(rebatch_by_size(batches, BUCKET_FILE_BYTES)):
            reviews = reviews.sort_by("row")  # A stable sort preserves the order within a place.
            boundaries = reviews["row"].to_numpy().searchsorted(bucket_offsets)
            path = self.scratch_directory / f"reviews-{source_index}-{batch_index}.arrow"
            path.write_batches(*(reviews[start:stop] for start, stop in pairwise(boundaries)))
            byte_offsets = np.r_[0, np.cumsum(1 + pc.binary_length(reviews["text"]).to_numpy())]
            files.append(_BucketFile(path, np.diff(byte_offsets[boundaries])))
        return _BucketedReviews(files, input_review_count)

    def plan_join_tasks(self, files: list[_BucketFile]) -> list[_JoinTask]:
        """Group consecutive buckets into tasks of about `JOIN_TASK_BYTES`."""
        overhead_bytes = np.diff(self.bucket_offsets) * ROW_OVERHEAD_BYTES
        bucket_bytes = sum(file.bucket_bytes for file in files) + overhead_bytes
        if bucket_bytes.max() > MAX_BUCKET_BYTES:
            start_row, stop_row = self.bucket_offsets[bucket_bytes.argmax() :][:2]
            raise InputError(
                f"{self.settings.reviews_path}: the reviews of the places in rows {start_row + 1} "
                f"to {stop_row} exceed the limit of {MAX_BUCKET_BYTES >> 30} GB in total"
            )
        task_indices = (bucket_bytes.cumsum() - bucket_bytes) // JOIN_TASK_BYTES
        first_buckets = np.unique(task_indices, return_index=True)[1]
        return [
            _JoinTask(
                range(start, stop),
                [file.path for file in files if file.bucket_bytes[start:stop].any()],
            )
            for start, stop in pairwise([*first_buckets, len(bucket_bytes)])
        ]

    def join_buckets(self, task: _JoinTask) -> _JoinResult:
        """Write the places in `task.buckets` as shards, with their reviews appended to `text`."""
        start_row, stop_row = self.bucket_offsets[[task.buckets.start, task.buckets.stop]]
        places = pa.concat_batches(
            [
                shard.read_rows()[max(start_row - shard.first_row, 0) : stop_row - shard.first_row]
                for shard in self.places.shards
                if start_row - shard.row_count < shard.first_row < stop_row
            ]
        )
        # The text of a place precedes its reviews, which also makes every list below non-empty.
        row_column = pa.array(np.arange(start_row, stop_row))
        place_texts = places.select(["id", "text"]).append_column("row", row_column)
        reviews = [batch for path in task.paths for batch in path.read_batches(task.buckets)]
        texts = pa.concat_batches([place_texts, *reviews]).sort_by("row")
        # Reviews were matched by hash, so compare the ids to discard collisions.
        expected_ids = places["id"].take(texts["row"].to_numpy() - start_row)
        texts = texts.filter(pc.equal(texts["id"], expected_ids))
        offsets = texts["row"].to_numpy().searchsorted(np.arange(start_row, stop_row + 1))
        joined_texts = pc.binary_join(pa.ListArray.from_arrays(offsets, texts["text"]), "\n")
        batches = rebatch_by_size([places.set_column(1, "text", joined_texts)])
        shards = [
            ShardMetadata.write(self.scratch_directory / f"joined-{start_row}-{index}.arrow", rows)
            for index, rows in enumerate(batches)
        ]
        return _JoinResult(shards, joined_review_count=len(texts) - len(places))


def join_reviews(
    places: Corpus,
    sources: list[Source],
    settings: DataSettings,
    scratch_directory: StoragePath,
    executor: Executor,
) -> Corpus:
    """Return `places` with the reviews in `sources` appended to each `text`, newline-separated."""
    joiner = _ReviewJoiner(places, settings, scratch_directory)
    joiner.write_index(executor)
    pending_sources = executor.map(joiner.bucket_reviews, list(enumerate(sources)))
    bucketed = list(track_progress("Reading reviews", pending_sources, len(sources)))
    tasks = joiner.plan_join_tasks([file for result in bucketed for file in result.files])
    joined = list(
        track_progress("Joining reviews", executor.map(joiner.join_buckets, tasks), len(tasks))
    )

    review_count = sum(result.input_review_count for result in bucketed)
    if skipped_count := review_count - sum(result.joined_review_count for result in joined):
        log.warning(
            "Skipped %s of %s reviews: their places are unknown%s",
            f"{skipped_count:,}",
            f"{review_count:,}",
            f" or outside data.city={settings.city!r}" if settings.city else "",
        )
    shards = [shard for result in joined for shard in result.shards]
    return Corpus.from_shards(settings, places.input_paths, shards, places.columns)


def _hash_shard_ids(shard: Shard) -> NDArray[np.uint64]:
    return hash_strings(shard.read_rows()["id"])


def _get_review_columns(settings: DataSettings) -> dict[str, ColumnSpec]:
    return {
        "id": ColumnSpec(
            get_review_key_headers(settings), required=True, setting_key="data.review_place_column"
        ),
        "text": ColumnSpec(
            (settings.review_text_column,),
            required=True,
            verbatim=True,
            setting_key="data.review_text_column",
        ),
    }
