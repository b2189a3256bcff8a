"""The `predict` and `evaluate` commands: apply a saved model to unseen text."""

import logging
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_textgraph.artifacts.model_card import CARD_FILE_NAME, ModelCard
from dist_textgraph.artifacts.predictions import get_writer, write_predictions
from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.artifacts.saved_model import ENCODER_PREFIX
from dist_textgraph.config.data import DataSettings
from dist_textgraph.config.settings import Overrides, Settings, flatten_sections
from dist_textgraph.corpus.columns import ColumnSpec
from dist_textgraph.corpus.ingest import ingest_corpus
from dist_textgraph.corpus.metadata import CorpusMetadata
from dist_textgraph.corpus.places import get_corpus_columns
from dist_textgraph.corpus.shards import Corpus, Shard
from dist_textgraph.distributed.executor import Executor
from dist_textgraph.errors import InputError
from dist_textgraph.evaluation.calibration import (
    compute_calibration_bins,
    compute_calibration_error,
)
from dist_textgraph.evaluation.labels import encode_labels
from dist_textgraph.evaluation.metrics import Scores, compute_scores, count_class_predictions
from dist_textgraph.inference.predictor import Predictor
from dist_textgraph.monitoring.progress import track_progress
from dist_textgraph.pipeline.executors import start_executor
from dist_textgraph.pipeline.settings_resolution import resolve_settings, validate_overrides
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.utils.locked_cached_property import locked_cached_property

INFERENCE_KEY_PREFIXES = ("data.", "execution.", "syntax.parser_model")
"""The settings that a user may override after training. The saved model fixes the others."""
NO_HELD_OUT_FILE_OVERRIDES = {"data.val_path": None, "data.test_path": None}

log = logging.getLogger(__name__)


class EvaluationScores(Scores):
    calibration_error: float


def load_predictor(run_url: str, overrides: Overrides) -> Predictor:
    """Load the model of a run directory or a model directory."""
    return _ModelHandle.from_run(run_url, overrides).predictor


def predict_corpus(run_url: str, overrides: Overrides, output_url: str) -> int:
    """Write one row of predictions for each document, and return the row count."""
    output_file = StoragePath.from_url(output_url)
    _validate_output_file(output_file)
    model = _ModelHandle.from_run(run_url, overrides)
    with _start_job(model, output_file.parent, reads_labels=False) as job:
        if any(map(output_file.is_same_file, job.list_input_files())):
            raise InputError(f"{output_file} is part of the input. Choose another --out")
        write_predictions(output_file, job.predict_shards())
    return job.corpus.row_count


def stream_predictions(run_url: str, overrides: Overrides) -> Generator[pa.RecordBatch, None, None]:
    """Yield the rows that `predict_corpus` would write."""
    model = _ModelHandle.from_run(run_url, overrides)
    with _start_job(model, model.directory.parent, reads_labels=False) as job:
        yield from job.predict_shards()


def evaluate_model(run_url: str, overrides: Overrides) -> EvaluationScores:
    """Score the labeled rows of the test split or, if there are none, all labeled rows."""
    model = _ModelHandle.from_run(run_url, overrides)
    with _start_job(model, model.directory.parent, reads_labels=True) as (model, corpus, executor):
        if not corpus.label_counts:
            raise InputError(f"{corpus.name}: there are no labelled rows to score")
        has_test_split = any(split == "test" for _, split in corpus.label_counts)
        log.info("Scoring %s", "the test rows" if has_test_split else "all labelled rows")
        if corpus.fingerprint == model.card.origin.fingerprint:
            log.warning("The model was trained on this corpus, so the text is not unseen")
        label_names = model.card.classes + _find_unknown_labels(corpus, model.card.classes)
        count_shard = partial(model.count_shard_predictions, label_names, has_test_split)
        shard_counts = executor.map(count_shard, corpus.shards)
        shard_counts = track_progress("Predicting", shard_counts, len(corpus.shards))
        class_counts, calibration_bins = zip(*shard_counts, strict=True)
    scores = compute_scores(np.sum(class_counts, 0), label_names)
    calibration_error = compute_calibration_error(np.sum(calibration_bins, 0), scores["rows"])
    return {"calibration_error": calibration_error, **scores}


class _ShardCounts(NamedTuple):
    class_counts: NDArray[np.int64]
    calibration_bins: NDArray[Any]


@dataclass(frozen=True)
class _ModelHandle:
    """A picklable reference to a saved model. Each worker loads the model on first use."""

    directory: StoragePath
    card: ModelCard
    overrides: Overrides

    @classmethod
    def from_run(cls, run_url: str, overrides: Overrides) -> "_ModelHandle":
        """Keep only the inference settings, so that a training config can be passed again."""
        directory = RunDirectory.open_committed(
            StoragePath.from_url(run_url)
        ).find_model_directory()
        card = ModelCard.read(directory)
        requested_parser = validate_overrides(overrides).syntax.parser
        trained_parser = card.syntax.parser if card.syntax else "none"
        if requested_parser and requested_parser != trained_parser:
            raise InputError(
                f"{run_url} was trained with --parser {trained_parser}, not {requested_parser}"
            )
        keys = [key for key in overrides if key.startswith(INFERENCE_KEY_PREFIXES)]
        return cls(directory, card, {key: overrides[key] for key in keys})

    @property
    def settings(self) -> Settings:
        data_rules = flatten_sections({"data": self.card.origin.rules})
        return resolve_settings(self.overrides, inherited=data_rules)

    @property
    def has_encoder(self) -> bool:
        return any(name.startswith(ENCODER_PREFIX) for name in self.card.files)

    @locked_cached_property
    def predictor(self) -> Predictor:
        settings = self.settings
        device, thread_count = settings.execution.device, settings.execution.threads
        parser_model = settings.syntax.parser_model
        return Predictor(self.directory, device, thread_count, parser_model)

    def predict_shard(self, shard: Shard) -> pa.RecordBatch:
        return self.predictor.predict(shard.read_rows())

    def count_shard_predictions(
        self, label_names: list[str], test_only: bool, shard: Shard
    ) -> _ShardCounts:
        rows = shard.read_rows()
        rows = rows.filter(rows["label"].is_valid())
        if test_only:
            rows = rows.filter(pc.equal(rows["split"], "test"))
        predictions = self.predictor.predict(rows)
        y_true = encode_labels(rows["label"], label_names)
        y_pred = encode_labels(predictions["predicted"], label_names)
        return _ShardCounts(
            count_class_predictions(y_true, y_pred, len(label_names)),
            compute_calibration_bins(predictions["confidence"].to_numpy(), y_true == y_pred),
        )


class _InferenceJob(NamedTuple):
    model: _ModelHandle
    corpus: Corpus
    executor: Executor

    def list_input_files(self) -> list[StoragePath]:
        model = self.model
        model_files = [model.directory / name for name in (*model.card.files, CARD_FILE_NAME)]
        urls = ["/dev/stdin" if url == "-" else url for url in model.settings.input_paths]
        return [*self.corpus.input_paths, *map(StoragePath.from_url, urls), *model_files]

    def predict_shards(self) -> Iterator[pa.RecordBatch]:
        batches = self.executor.map(self.model.predict_shard, self.corpus.shards)
        return track_progress("Predicting", batches, len(self.corpus.shards))


@contextmanager
def _start_job(
    model: _ModelHandle, shared_directory: StoragePath, reads_labels: bool
) -> Iterator[_InferenceJob]:
    """Start the workers and ingest the corpus. Several workers use `shared_directory` for it."""
    if model.settings.execution.workers == 1:
        shared_directory = StoragePath.from_url(tempfile.gettempdir())
    elif not model.has_encoder:  # tokenization dominates, so a GPU would be idle
        cpu_overrides = {"execution.device": "cpu", "execution.threads": 1}
        model = replace(model, overrides={**model.overrides, **cpu_overrides})
    if not reads_labels:  # a training config may name them
        model = replace(model, overrides={**model.overrides, **NO_HELD_OUT_FILE_OVERRIDES})
    settings, origin = model.settings, model.card.origin
    columns = _resolve_columns(settings.data, model.overrides, origin)
    if not reads_labels:
        columns |= {name: ColumnSpec(()) for name in ("label", "split")}
    with (
        shared_directory.create_temporary_directory() as scratch,
        start_executor(
            settings, shared_directory, [model.directory], heavy_tasks=model.has_encoder
        ) as executor,
    ):
        corpus = ingest_corpus(settings.data, columns, scratch, executor, model.card.classes)
        if not corpus.has_text:
            log.warning("%s: no row has any text, and no reviews were given", corpus.name)
        if origin.has_names and not corpus.has_names:
            log.warning("%s: no row has a name, and the model learned from names", corpus.name)
        yield _InferenceJob(model, corpus, executor)


def _resolve_columns(
    settings: DataSettings, overrides: Overrides, origin: CorpusMetadata
) -> dict[str, ColumnSpec]:
    """Return column specs that accept the training corpus's headers and the default ones."""
    is_places = "categories" in origin.columns
    columns = get_corpus_columns(settings, is_places, accepts_names="name" in origin.columns)
    if "name" in columns:
        columns["name"] = replace(columns["name"], required=origin.needs_names)
    if origin.needs_names:  # a new place may have no reviews yet
        columns["text"] = replace(columns["text"], required="data.text_column" in overrides)
    for name, training_header in origin.columns.items():
        if name in columns and f"data.{name}_column" not in overrides:
            headers = tuple(dict.fromkeys([training_header, *columns[name].headers]))
            columns[name] = replace(columns[name], headers=headers)
    return columns


def _validate_output_file(file: StoragePath) -> None:
    get_writer(file)
    file.parent.validate_directory()
    if file.fs.isdir(file.path):
        raise InputError(f"--out must be a file, but {file} is a directory")


def _find_unknown_labels(corpus: Corpus, classes: list[str]) -> list[str]:
    labels = sorted({label for label, _ in corpus.label_counts} - set(classes))
    if labels:
        log.warning("The model has no class for %d label(s), such as %r", len(labels), labels[0])
    return labels
