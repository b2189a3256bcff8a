"""An ingested corpus: Arrow shards of about equal size in scratch storage."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import ColumnSpecs
from dist_textgraph.corpus.label_mapping import LabelMapping, map_label_counts, map_labels
from dist_textgraph.corpus.labels import LabelCounts, count_labels
from dist_textgraph.corpus.metadata import PLACE_RULE_SETTINGS, CorpusMetadata
from dist_textgraph.kernels.cpu.string_hash import hash_strings
from dist_textgraph.storage.path import StoragePath

SHARD_BYTES = 4 << 20
ROW_OVERHEAD_BYTES = 64
"""Added to the size of each row's text, which bounds the number of short rows in a shard."""


@dataclass(frozen=True)
class ShardMetadata:
    """The statistics that a worker returns for a shard that it wrote."""

    path: StoragePath
    row_count: int
    byte_count: int
    label_counts: LabelCounts
    has_splits: bool
    has_text: bool
    has_names: bool
    digest: bytes
    """A hash of the rows' content."""

    @classmethod
    def write(cls, path: StoragePath, rows: pa.RecordBatch) -> Self:
        """Write `rows` to `path` as one shard, and return its statistics."""
        path.write_batches(rows)
        has_text, has_names = (
            name in rows.column_names and pc.max(pc.binary_length(rows[name])).as_py() > 0
            for name in ("text", "name")
        )
        # An all-empty `name` column hashes the same as a missing one.
        hashed_names = [name for name in rows.column_names if name != "name" or has_names]
        cell_hashes = np.stack([hash_strings(rows[name]) for name in hashed_names])
        return cls(
            path,
            row_count=len(rows),
            byte_count=int(_compute_row_bytes(rows).sum()),
            label_counts=count_labels(rows),
            has_splits=rows["split"].null_count < len(rows),
            has_text=has_text,
            has_names=has_names,
            digest=hashlib.sha256(cell_hashes.data).digest(),
        )


@dataclass(frozen=True)
class Shard:
    """`row_count` consecutive rows of a corpus, starting at `first_row`: one task's input."""

    paths: tuple[StoragePath, ...]
    """Several, if the input files were small."""
    index: int
    first_row: int
    row_count: int
    label_mapping: LabelMapping = field(default_factory=dict)

    def read_rows(self) -> pa.RecordBatch:
        """Return `id`, `text`, `label`, `split` and, if it was requested, `name`.

        If the input had no ids, `id` is the row's index in the corpus.
        """
        batches = [path.read_batch() for path in self.paths]
        rows = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
        if self.label_mapping:
            labels = map_labels(rows["label"], self.label_mapping)
            rows = rows.set_column(rows.schema.get_field_index("label"), "label", labels)
        if not rows["id"].null_count:
            return rows
        default_ids = pa.array(self.first_row + np.arange(len(rows))).cast(pa.string())
        return rows.set_column(0, "id", default_ids)


@dataclass(frozen=True)
class Corpus:
    """The shards of a corpus and their combined statistics. It holds no rows in memory."""

    settings: DataSettings
    input_paths: list[StoragePath]
    shards: list[Shard]
    row_count: int
    label_counts: LabelCounts
    has_splits: bool
    """Whether any row, labelled or not, has a `split`."""
    has_text: bool
    """Whether any row has a non-empty `text`."""
    has_names: bool
    """Whether any row has a non-empty `name`."""
    columns: ColumnSpecs
    fingerprint: str
    """A hash of the shards' digests."""

    @classmethod
    def from_shards(
        cls,
        settings: DataSettings,
        input_paths: list[StoragePath],
        shard_metadata: list[ShardMetadata],
        columns: ColumnSpecs,
    ) -> Self:
        """Combine the shards, numbering their rows in the order of `shard_metadata`."""
        shards, row_count = [], 0
        label_counts: LabelCounts = Counter()
        for index, group in enumerate(_group_small_shards(shard_metadata)):
            paths = tuple(shard.path for shard in group)
            shards.append(Shard(paths, index, row_count, sum(shard.row_count for shard in group)))
            row_count += shards[-1].row_count
        for shard in shard_metadata:
            label_counts.update(shard.label_counts)
        digests = b"".join(shard.digest for shard in shard_metadata)
        return cls(
            settings,
            input_paths,
            shards,
            row_count,
            label_counts,
            has_splits=any(shard.has_splits for shard in shard_metadata),
            has_text=any(shard.has_text for shard in shard_metadata),
            has_names=any(shard.has_names for shard in shard_metadata),
            columns=columns,
            fingerprint=hashlib.sha256(digests).hexdigest(),
        )

    def with_label_mapping(self, mapping: LabelMapping) -> Self:
        """Return the corpus with its labels replaced. The shard files are not rewritten."""
        if not mapping:
            return self
        content = json.dumps([self.fingerprint, mapping], sort_keys=True)
        return replace(
            self,
            shards=[replace(shard, label_mapping=mapping) for shard in self.shards],
            label_counts=map_label_counts(self.label_counts, mapping),
            fingerprint=hashlib.sha256(content.encode()).hexdigest(),
        )

    @property
    def name(self) -> str:
        """The value of `data.path`, for messages."""
        return ", ".join(self.settings.paths)

    @property
    def metadata(self) -> CorpusMetadata:
        """What a stored graph or a saved model records about this corpus."""
        headers = {name: spec.headers[0] for name, spec in self.columns.items() if spec.headers}
        needs_names = "name" in headers and self.columns["name"].required
        if not (needs_names or self.has_names or "categories" in headers):
            headers.pop("name", None)
        return CorpusMetadata(
            fingerprint=self.fingerprint,
            columns=headers,
            needs_names=needs_names,
            has_names=self.has_names,
            rules=self.settings.model_dump(mode="json", include=PLACE_RULE_SETTINGS),
        )

    def read_texts(self, row_indices: list[int]) -> dict[int, str]:
        """Map each of a few `row_indices` to that row's name, if any, followed by its text."""
        text_by_row: dict[int, str] = {}
        for shard in self.shards:
            indices = [i for i in row_indices if 0 <= i - shard.first_row < shard.row_count]
            if indices:
                rows = shard.read_rows().take([i - shard.first_row for i in indices]).to_pylist()
                texts = (f"{row.get('name', '')} {row['text']}".strip() for row in rows)
                text_by_row.update(zip(indices, texts, strict=True))
        return text_by_row


def _group_small_shards(shard_metadata: list[ShardMetadata]) -> list[list[ShardMetadata]]:
    """Group consecutive shards up to `SHARD_BYTES`, because each later task has a fixed cost."""
    groups: list[list[ShardMetadata]] = []
    group_bytes = SHARD_BYTES
    for shard in shard_metadata:
        if group_bytes + shard.byte_count > SHARD_BYTES:
            groups.append([])
            group_bytes = 0
        groups[-1].append(shard)
        group_bytes += shard.byte_count
    return groups


def _compute_row_bytes(rows: pa.RecordBatch) -> NDArray[np.int32]:
    return pc.binary_length(rows["text"]).to_numpy() + ROW_OVERHEAD_BYTES


def rebatch_by_size(
    batches: Iterable[pa.RecordBatch], target_bytes: int | None = None
) -> Iterator[pa.RecordBatch]:
    """Regroup rows, ending each batch at the row that reaches `target_bytes` (or `SHARD_BYTES`).

    A row's size is its `text` plus `ROW_OVERHEAD_BYTES`. The boundaries do not depend on how the
    input was batched, so they are the same for every file format.
    """
    pending: list[pa.RecordBatch] = []
    remaining_bytes = target_bytes = target_bytes or SHARD_BYTES
    for batch in batches:
        end_offsets = np.cumsum(_compute_row_bytes(batch))
        while len(end_offsets) and end_offsets[-1] >= remaining_bytes:
            stop = int(end_offsets.searchsorted(remaining_bytes)) + 1
            yield pa.concat_batches([*pending, batch[:stop]])
            pending, remaining_bytes = [], target_bytes
            batch, end_offsets = batch[stop:], end_offsets[stop:] - end_offsets[stop - 1]
        if len(end_offsets):
            pending.append(batch)
            remaining_bytes -= end_offsets[-1]
    if pending:
        yield pa.concat_batches(pending)
