"""`TextGraphClassifier`: a scikit-learn classifier over the training pipeline."""

import io
import json
import os
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dist_textgraph.artifacts.model_card import CARD_FILE_NAME, ModelCard
from dist_textgraph.artifacts.predictions import get_probabilities
from dist_textgraph.artifacts.run_directory import RunDirectory
from dist_textgraph.config.execution import Device
from dist_textgraph.config.file import read_config
from dist_textgraph.config.overrides import parse_overrides
from dist_textgraph.config.settings import flatten_sections
from dist_textgraph.corpus.in_memory import encode_labels, make_document_table
from dist_textgraph.corpus.label_mapping import create_label_mapping, map_labels
from dist_textgraph.corpus.labels import LabelCounts
from dist_textgraph.corpus.shards import rebatch_by_size
from dist_textgraph.errors import InputError
from dist_textgraph.inference.predictor import Predictor
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from dist_textgraph.pipeline.train import train_model
from dist_textgraph.storage.path import StoragePath

AnyPath = str | os.PathLike[str]

SETTINGS_PREFIX = "settings__"
RUN_SPECIFIC_KEY_PREFIXES = ("data.", "execution.", "graph.path", "model.name", "train.engine")


class TextGraphClassifier(ClassifierMixin, BaseEstimator):
    """A text classifier whose parameters are the flags of `train`.

    `settings` maps `section.key` to the value of any other setting. `work` is the directory for
    the temporary files of `fit`; on a cluster, every host must reach it.

    `X` is a list, a NumPy, pandas or Arrow column of texts, or a table or records with `text` and
    optionally `name`. A fitted classifier has `classes_`, `metrics_` and `transduction_`, which is
    the prediction for each row of `X`.

    Pickles store `_files` (the run's files, by relative path) and `_order` (the model's index of
    each of `classes_`), so those names must not change.
    """

    def __init__(
        self,
        model: str = "auto",
        *,
        encoder: str | None = None,
        parser: str | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        workers: int | None = None,
        device: Device = "auto",
        settings: Mapping[str, Any] | None = None,
        work: AnyPath | None = None,
    ) -> None:
        self.model, self.encoder, self.parser, self.epochs = model, encoder, parser, epochs
        self.seed, self.workers, self.device = seed, workers, device
        self.settings, self.work = settings, work

    def fit(self, X: Any, y: Any) -> Self:
        """Train the model. A row whose label is None or NaN joins the graph and is predicted."""
        documents, (class_names, label_by_name) = make_document_table(X), encode_labels(y)
        _validate_length("y", len(class_names), len(documents))
        work_directory = StoragePath.from_url(self.work or tempfile.gettempdir())
        with work_directory.create_temporary_directory() as directory:
            data_file, run = directory / "texts.parquet", RunDirectory(directory / "run")
            with data_file.open_atomic_writer() as stream:
                pq.write_table(documents.append_column("label", class_names), stream)
            data = {"data.path": data_file.url, "data.places": "name" in documents.column_names}
            train_model({"data.test_share": 0} | self._get_overrides() | data, run.path.url)
            run.labels.write_json(label_by_name)
            return self._load_fitted_state(run)

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Return a column for each of `classes_`. Each text is classified alone, as unseen."""
        check_is_fitted(self)
        probabilities = [np.empty((0, len(self.classes_)), np.float32)]
        for batch in rebatch_by_size(make_document_table(X).to_batches()):
            probabilities.append(get_probabilities(self._predictor.predict(batch)))
        return np.concatenate(probabilities)[:, self._order]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each text's most probable class."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labeled rows. Any spelling of a class counts as that class."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        y_true, classes = encode_labels(y)[0], self._predictor.classes
        weights = np.ones(len(y_true)) if sample_weight is None else np.asarray(sample_weight)
        _validate_length("y", len(y_true), len(class_indices))
        _validate_length("sample_weight", len(weights), len(class_indices))
        if not parse_overrides(self._get_settings()).data.exact_labels:
            names = y_true.drop_null().to_pylist()
            label_counts: LabelCounts = Counter((name, None) for name in names)
            y_true = map_labels(y_true, create_label_mapping(label_counts, classes))
        is_labeled = y_true.is_valid().to_numpy(zero_copy_only=False)
        if not is_labeled.any():
            raise InputError("y has no labelled rows to score")
        y_pred = pa.array(classes).take(self._order[class_indices[is_labeled]])
        is_correct = np.asarray(y_true.drop_null()) == np.asarray(y_pred)
        return float(np.average(is_correct, weights=weights[is_labeled]))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also return each of `settings` as `settings__section__key`."""
        parameters = super().get_params(deep)
        if deep and isinstance(self.settings, Mapping):
            for key, value in self._get_settings().items():
                parameters[SETTINGS_PREFIX + key.replace(".", "__")] = value
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `settings__graph__window=5` sets `graph.window` in `settings`."""
        nested_settings = {
            name.removeprefix(SETTINGS_PREFIX).replace("__", "."): parameters.pop(name)
            for name in list(parameters)
            if name.startswith(SETTINGS_PREFIX)
        }
        super().set_params(**parameters)
        if nested_settings:  # a new mapping, because the caller may share the previous one
            self.settings = self._get_settings() | nested_settings
        self.__dict__.pop("_predictor", None)  # it depends on `device`
        return self

    def save(self, path: AnyPath, overwrite: bool = False) -> None:
        """Write a run directory, which the commands accept too."""
        check_is_fitted(self)
        RunDirectory(StoragePath.from_url(path)).write_files(self._files, overwrite)

    @classmethod
    def load(cls, path: AnyPath, device: Device = "auto") -> Self:
        """Load a run directory that `save` or the `train` command wrote, or a model directory."""
        run = RunDirectory.open_committed(StoragePath.from_url(path))
        model_name = ModelCard.read(run.find_model_directory()).model.name
        settings = _read_custom_settings(run, model_name) if run.config.exists() else {}
        return cls(model_name, device=device, settings=settings or None)._load_fitted_state(run)

    def _get_settings(self) -> dict[str, Any]:
        """Return `settings` keyed by `section.key`. It may also be nested, as a config file is."""
        if not isinstance(self.settings, Mapping | None):
            raise InputError(f"settings must be a mapping or None, got {self.settings!r}")
        settings: dict[str, Any] = {}
        for key, value in (self.settings or {}).items():
            is_section = isinstance(value, Mapping) and "." not in key
            settings |= flatten_sections({key: value}) if is_section else {key: value}
        return settings

    def _get_overrides(self) -> dict[str, Any]:
        flags = {
            "model.name": self.model,
            "encoder.name": self.encoder,
            "syntax.parser": self.parser,
            "train.epochs": self.epochs,
            "train.seed": self.seed,
            "execution.workers": self.workers,
            "execution.device": self.device,
        }
        return self._get_settings() | {key: flags[key] for key in flags if flags[key] is not None}

    def _load_fitted_state(self, run: RunDirectory) -> Self:
        """Hold the run's files in memory, so that the classifier can be pickled and moved."""
        model_directory = run.find_model_directory()
        card = ModelCard.read(model_directory)
        self._files = {
            f"model/{name}": (model_directory / name).read_bytes()
            for name in (*card.files, CARD_FILE_NAME)
        }
        self._files |= {file.name: file.read_bytes() for file in run.records if file.exists()}
        self.__dict__.pop("_predictor", None)

        label_by_name = json.loads(self._files.get(run.labels.name, "{}"))
        classes = np.array([label_by_name.get(name, name) for name in card.classes])
        self._order = classes.argsort()
        self.classes_ = classes[self._order]
        self.metrics_ = json.loads(self._files.get(run.metrics.name, "null"))
        self.transduction_ = None
        if content := self._files.get(run.predictions.name):
            probabilities = get_probabilities(pq.read_table(io.BytesIO(content)))
            self.transduction_ = classes[probabilities.argmax(axis=1)]
        return self

    @cached_property
    def _predictor(self) -> Predictor:
        parser_model = self._get_settings().get("syntax.parser_model")
        with _create_memory_directory(self._files) as directory:
            return Predictor(directory / "model", self.device, parser_model=parser_model)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_predictor"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _validate_length(parameter_name: str, length: int, text_count: int) -> None:
    if length != text_count:
        raise InputError(
            f"inconsistent numbers of samples: X has {text_count:,} and "
            f"{parameter_name} has {length:,}"
        )


def _read_custom_settings(run: RunDirectory, model_name: str) -> dict[str, Any]:
    """Return the run's settings that differ from the model's defaults and apply to any data."""
    config = read_config(run.config.url)
    values, defaults = (
        flatten_sections(settings.model_dump(mode="json"))
        for settings in (parse_overrides(config), resolve_settings({"model.name": model_name}))
    )
    return {
        key: values[key]
        for key in config
        if values[key] != defaults[key] and not key.startswith(RUN_SPECIFIC_KEY_PREFIXES)
    }


@contextmanager
def _create_memory_directory(files: Mapping[str, bytes]) -> Iterator[StoragePath]:
    directory = StoragePath.from_url(f"memory://{uuid.uuid4().hex}")
    try:
        for name, content in files.items():
            (directory / name).write_bytes(content)
        yield directory
    finally:
        directory.remove()
