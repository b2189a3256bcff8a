"""`Predictor`: a loaded model that classifies new documents."""

import logging
import threading

import pyarrow as pa
import torch

from dist_textgraph.artifacts.model_card import ModelCard
from dist_textgraph.artifacts.predictions import create_prediction_rows
from dist_textgraph.artifacts.saved_model import load_model
from dist_textgraph.models.registry import get_model_spec
from dist_textgraph.runtime.devices import resolve_local_device
from dist_textgraph.runtime.threads import set_thread_count
from dist_textgraph.storage.path import StoragePath
from dist_textgraph.training.output_head import OutputHead, SoftmaxHead

log = logging.getLogger(__name__)

# Kernels are already parallel, and numba's workqueue threading layer aborts on concurrent calls.
_kernel_lock = threading.Lock()


class Predictor:
    def __init__(
        self,
        directory: StoragePath,
        device: str = "cpu",
        thread_count: int | None = None,
        parser_model: str | None = None,
    ) -> None:
        """`device` is a value of `execution.device`. `parser_model` replaces the saved path."""
        state = load_model(directory)
        self.reads_names = ModelCard.read(directory).origin.has_names
        self._has_warned_of_names = False
        if state.syntax and parser_model:
            state.syntax.parser_model = parser_model
        self.model_name, self.classes = state.settings.name, state.classes
        self.thread_count = thread_count
        self.tokenizer, self.shrinkage = state.tokenizer, state.shrinkage
        self.head: OutputHead = SoftmaxHead()
        spec = get_model_spec(self.model_name)
        stays_on_cpu = device == "auto" and not spec.should_predict_on_gpu(state)
        self.device = "cpu" if stays_on_cpu else resolve_local_device(device)
        self.scorer = spec.load_scorer(state, self.head, self.device)

    def compute_logits(self, documents: pa.RecordBatch) -> torch.Tensor:
        """Return (documents, classes) CPU logits. `name` is read only if training read it."""
        if not self.reads_names:
            documents = documents.select(["text"])
        elif "name" not in documents.column_names and not self._has_warned_of_names:
            self._has_warned_of_names = True
            log.warning("No names were given, but the model was trained with names")
        features = self.scorer.extract_features(documents)
        with _kernel_lock, torch.no_grad():
            if self.thread_count:
                set_thread_count(self.thread_count)
            logits = self.scorer.compute_logits(features).cpu()
            if not self.shrinkage:
                return logits
            has_features = self.scorer.find_rows_with_features(features)
            return self.head.shrink_logits(logits, self.shrinkage, has_features)

    def predict(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        """Return a row of predictions for each document, which needs an `id` and a `text`."""
        predictions = self.head.predict_classes(self.compute_logits(documents))
        return create_prediction_rows(documents["id"], predictions, self.classes)
