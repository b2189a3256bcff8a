"""Read a corpus in one pass: validate it, fingerprint it and write it as shards."""

import logging
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.columns import (
    ColumnSpecs,
    create_missing_column_error,
    find_matching_indices,
    format_column_names,
    normalize_name,
)
from dist_textgraph.corpus.formats.headerless import validate_inferred_headers
from dist_textgraph.corpus.io.shuffle import read_bucket, write_buckets
from dist_textgraph.corpus.io.source import Source
from dist_textgraph.corpus.label_mapping import create_label_mapping
from dist_textgraph.corpus.places import filter_and_label_places
from dist_textgraph.corpus.reader import clear_unlabeled_rows, read_source
from dist_textgraph.corpus.reviews import join_reviews
from dist_textgraph.corpus.shards import Corpus, ShardMetadata, rebatch_by_size
from dist_textgraph.corpus.sources import find_corpus_sources, find_sources
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError
from dist_textgraph.monitoring.progress import track_progress
from dist_textgraph.storage.path import StoragePath

STANDARD_INPUT = "-"

log = logging.getLogger(__name__)


@dataclass
class _SourceResult:
    """The files that a worker wrote for one source."""

    source_name: str
    header: Collection[str] = ()
    shards: list[ShardMetadata] = field(default_factory=list)
    id_paths: list[StoragePath] = field(default_factory=list)
    """For each shard that has ids, a file of those ids in hash buckets."""
    input_row_count: int = 0
    """The number of rows before filtering by `data.city`."""


def ingest_corpus(
    settings: DataSettings,
    columns: ColumnSpecs,
    scratch_directory: StoragePath,
    executor: Executor,
    known_classes: Collection[str] = (),
) -> Corpus:
    """Read `columns` from `settings.path` into shards, one task per source.

    The shards are written under `scratch_directory`, which the caller must remove.
    Other spellings of `known_classes`, the classes of a trained model, are mapped to them.
    """
    if not settings.paths:
        raise InputError("no corpus was given: pass --data PATH")
    sources = find_corpus_sources(_spool_standard_input(settings, scratch_directory))
    review_sources = find_sources(settings.reviews_path, settings) if settings.reviews_path else []
    task = partial(_ingest_source, settings, columns, scratch_directory, executor.worker_count)
    results = list(
        track_progress("Reading", executor.map(task, list(enumerate(sources))), len(sources))
    )
    corpus = Corpus.from_shards(
        settings,
        [source.path for source in sources + review_sources],
        [shard for result in results for shard in result.shards],
        columns,
    )
    if skipped_count := sum(result.input_row_count for result in results) - corpus.row_count:
        log.warning("Skipped %s places outside data.city=%r", f"{skipped_count:,}", settings.city)
    if not corpus.row_count:
        city_clause = f" in the city {settings.city!r}" if skipped_count else ""
        raise InputError(f"{corpus.name}: there are no rows{city_clause}")
    _validate_ids(results, executor)
    _validate_label_columns(results, columns)
    if review_sources:
        corpus = join_reviews(corpus, review_sources, settings, scratch_directory, executor)
    if settings.exact_labels:
        return corpus
    return corpus.with_label_mapping(create_label_mapping(corpus.label_counts, known_classes))


def _spool_standard_input(settings: DataSettings, scratch_directory: StoragePath) -> DataSettings:
    """If `data.path` is `-`, copy standard input to a file that any worker can read."""
    if settings.path != STANDARD_INPUT:
        return settings
    spool_path = scratch_directory / "standard-input.txt"
    with spool_path.open_atomic_writer() as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return settings.model_copy(update={"path": str(spool_path)})


def _ingest_source(
    settings: DataSettings,
    columns: ColumnSpecs,
    scratch_directory: StoragePath,
    bucket_count: int,
    indexed_source: tuple[int, Source],
) -> _SourceResult:
    source_index, source = indexed_source
    result = _SourceResult(str(source))

    def prepare_rows(rows: pa.RecordBatch) -> pa.RecordBatch:
        result.input_row_count += len(rows)
        if "categories" in columns:
            rows = filter_and_label_places(rows, settings)
        elif "name" in columns:
            rows = rows.set_column(rows.num_columns - 1, "name", rows["name"].fill_null(""))
        rows = clear_unlabeled_rows(rows)
        if source.forced_split:
            splits = pa.repeat(source.forced_split, len(rows))
            rows = rows.set_column(rows.schema.get_field_index("split"), "split", splits)
        return rows

    def record_header(header: Collection[str]) -> None:
        result.header = header

    batches = map(prepare_rows, read_source(source, columns, settings, record_header))
    for batch_index, rows in enumerate(rebatch_by_size(batches)):
        suffix = f"{source_index}-{batch_index}.arrow"
        result.shards.append(ShardMetadata.write(scratch_directory / f"rows-{suffix}", rows))
        if not rows["id"].null_count:
            id_path = scratch_directory / f"ids-{suffix}"
            write_buckets(id_path, rows.select(["id"]), "id", bucket_count)
            result.id_paths.append(id_path)
    return result


def _validate_label_columns(results: list[_SourceResult], columns: ColumnSpecs) -> None:
    """Raise `InputError` if no source has a label column, or if one may have it under another name.

    A source without labels is valid beside labelled ones, if it has no column that they all lack.
    """
    label_columns = [columns[name] for name in ("label", "categories") if name in columns]
    if not columns["label"].headers:
        return
    header_by_source = {result.source_name: list(result.header) for result in results}
    validate_inferred_headers(header_by_source, columns["label"].headers[0])
    labeled_names: set[str] = set()
    unlabeled_results = []
    for result in filter(lambda result: result.shards, results):
        if any(find_matching_indices(column, list(result.header)) for column in label_columns):
            labeled_names.update(map(normalize_name, result.header))
        else:
            unlabeled_results.append(result)
    requested_names = {
        normalize_name(name) for column in columns.values() for name in column.headers
    }
    for result in unlabeled_results:
        if not labeled_names:
            if "categories" in columns:  # `find_classes` reports unlabelled places
                return
            raise create_missing_column_error(result.source_name, columns["label"], result.header)
        known_names = labeled_names | requested_names | {""}
        if other_names := [
            name for name in result.header if normalize_name(name) not in known_names
        ]:
            raise InputError(
                f"{result.source_name}: it lacks the column {columns['label'].headers[0]!r} of the "
                f"other files, and has {format_column_names(other_names)} instead. Rename its "
                "label column, or add an empty one if its rows are unlabelled"
            )


def _validate_ids(results: list[_SourceResult], executor: Executor) -> None:
    """Raise `InputError` unless every row has a unique id or no row has an id."""
    id_paths = [path for result in results for path in result.id_paths]
    if not id_paths:
        return
    for result in results:
        if len(result.id_paths) < len(result.shards):
            raise InputError(f"{result.source_name}: it has no id column, but other files have one")
    source_names = [result.source_name for result in results for _ in result.id_paths]
    for duplicate in executor.map(
        partial(_find_duplicate_id, id_paths), range(executor.worker_count)
    ):
        if duplicate:
            duplicate_id, file_indices = duplicate
            file_names = dict.fromkeys(source_names[index] for index in file_indices[:2])
            raise InputError(f"{' and '.join(file_names)}: the id {duplicate_id!r} is repeated")


def _find_duplicate_id(
    id_paths: list[StoragePath], bucket_index: int
) -> tuple[str, list[int]] | None:
    """Return a duplicate id in one bucket and the indices of the files that contain it, if any."""
    ids_by_file = [batch["id"] for batch in read_bucket(id_paths, bucket_index)]
    id_counts = pa.chunked_array(ids_by_file).value_counts()
    duplicates = id_counts.field("values").filter(pc.greater(id_counts.field("counts"), 1))
    if not len(duplicates):
        return None
    duplicate = duplicates[0]
    file_indices = [
        index for index, ids in enumerate(ids_by_file) if ids.index(duplicate).as_py() >= 0
    ]
    return duplicate.as_py(), file_indices
