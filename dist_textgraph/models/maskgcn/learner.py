"""`MaskGCNLearner`: data-parallel training of MaskGCN on batches of similar lengths."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.models.maskgcn.embedding_table import count_tokens, create_embedding_table
from dist_textgraph.models.maskgcn.network import MaskGCN
from dist_textgraph.models.maskgcn.sentence_batch import (
    encode_sentences,
    find_rows_with_known_characters,
    get_character_counts,
)
from dist_textgraph.models.maskgcn.smoothness import compute_mad_by_layer
from dist_textgraph.models.maskgcn.step_runner import MaskGCNStepRunner
from dist_textgraph.models.state_dicts import convert_to_arrays
from dist_textgraph.text.vocabulary_index import VocabularyIndex
from dist_textgraph.training.batch_sampler import Batch, LengthBucketSampler
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.learner import Learner

MIN_DEFAULT_BATCH_SIZE, MAX_DEFAULT_BATCH_SIZE = 8, 128
TARGET_STEPS_PER_EPOCH = 50
AVERAGED_STEP_COUNT = 16


class MaskGCNLearner(Learner):
    """An epoch's model is the mean of the weights at evenly spaced steps, the last included."""

    def __init__(self, context: TrainingContext) -> None:
        syntax = context.partition.graph.manifest.syntax
        assert syntax
        self.context, self.syntax = context, syntax
        self.network = self._create_network()
        self.averaged_network = copy.deepcopy(self.network).to(context.device)
        self.network.to(context.device)
        self.record_best_epoch()

        train, communicator = context.labels.train, context.communicator
        rows = pa.concat_batches(self._read_encoded_sentences(train.rows))
        node_ids = context.partition.documents.node_ids[train.rows.cpu().numpy()]
        rows = rows.append_column("node", node_ids)
        rows = rows.append_column("target", train.targets.cpu().numpy())
        # Sorting by word count and then by character count leaves almost no padding in either.
        word_counts = rows["words"].value_lengths().to_numpy()
        sort_keys = word_counts * syntax.max_characters + get_character_counts(rows)
        batch_size = context.train.batch_size or _get_default_batch_size(train.global_row_count)
        self.batch_sampler = LengthBucketSampler(
            communicator, sort_keys, batch_size, context.train.seed
        )
        self.local_rows = self.batch_sampler.distribute_rows(rows)
        self.step_runner = MaskGCNStepRunner(
            self.network,
            context.objective,
            communicator,
            context.train,
            table_learning_rate=context.table.learning_rate,
            batch_size=batch_size,
            is_captured=context.device != "cpu",
        )

    def train_epoch(self, epoch: int) -> float:
        controller, batches = self.context.controller, self.batch_sampler.get_batches(epoch)
        remaining_batches = batches[controller.completed_step_count :]
        loss_sum = controller.run_steps(epoch, len(batches), remaining_batches, self._train_step)
        return loss_sum / self.batch_sampler.global_row_count

    def compute_logits(self, rows: Tensor) -> Tensor:
        chunks = self._read_encoded_sentences(rows)
        return torch.cat([self.averaged_network.compute_logits(chunk) for chunk in chunks])

    def record_best_epoch(self) -> None:
        self.best_weights = copy.deepcopy(self.averaged_network.state_dict())

    def finalize_model(self) -> None:
        self.averaged_network.load_state_dict(self.best_weights)

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        checkpoint.register_replicated_tensors("network", self.network.state_dict())
        checkpoint.register_replicated_tensors("averaged", self.averaged_network.state_dict())
        checkpoint.register_replicated_tensors("best", self.best_weights)
        self.step_runner.optimizer.save_or_load_state(checkpoint)

    def find_rows_with_features(self) -> NDArray[np.bool_]:
        chunks = self._read_encoded_sentences(torch.arange(len(self.context.partition.documents)))
        return np.concatenate([find_rows_with_known_characters(chunk) for chunk in chunks])

    def get_extra_metrics(self) -> dict[str, Any]:
        context, network = self.context, self.averaged_network
        mad_split = (
            context.labels.val if context.labels.val.global_row_count else context.labels.train
        )
        mad_chunks = self._read_encoded_sentences(mad_split.rows)
        return {
            "parser": self.syntax.parser,
            "graphs": network.settings.graphs,
            "truncated": context.partition.graph.truncated_document_count,
            "mad": compute_mad_by_layer(network, mad_chunks, context.communicator),
        }

    def export_model(self) -> ModelState:
        tables = {"tokens": pa.record_batch({"token": self.vocabulary.vocabulary})}
        network, classes = self.averaged_network, self.context.labels.classes
        arrays = convert_to_arrays(network.state_dict())
        return ModelState(network.settings, classes, tables, arrays, {}, self.syntax)

    def _create_network(self) -> MaskGCN:
        """Also sets `vocabulary`, from the training rows of all workers."""
        context = self.context
        train_rows = context.labels.train.rows.cpu().numpy()
        sentence_chunks = context.partition.documents.read_sentences(train_rows)
        token_counts = count_tokens(sentence_chunks, context.communicator)
        tokens, table = create_embedding_table(
            token_counts,
            context.table,
            context.train.seed,
            context.partition.graph.tokenizer.normalize,
        )
        self.vocabulary = VocabularyIndex(tokens)
        has_arcs = self.syntax.parser != "none"
        graphs = tuple(name for name in context.model.graphs if name != "arcs" or has_arcs)
        settings = context.model.model_copy(update={"graphs": graphs})
        return MaskGCN(settings, table, len(context.labels.classes), context.train.seed)

    def _read_encoded_sentences(self, rows: Tensor) -> Iterator[pa.RecordBatch]:
        for sentences in self.context.partition.documents.read_sentences(rows.cpu().numpy()):
            yield encode_sentences(sentences, self.vocabulary)

    def _train_step(self, batch: Batch, step: int) -> Tensor:
        rows = self.local_rows.take(batch.indices)
        loss_sum = self.step_runner.train_step(rows, step, batch.global_row_count)
        self._update_average(step % self.batch_sampler.batch_count)
        self.context.controller.trained_document_count += len(rows)
        return loss_sum

    @torch.no_grad()
    def _update_average(self, step_in_epoch: int) -> None:
        step_count = self.batch_sampler.batch_count
        interval = math.ceil(step_count / AVERAGED_STEP_COUNT)
        if (step_count - 1 - step_in_epoch) % interval:
            return
        sample_count = step_in_epoch // interval + 1
        means, weights = self.averaged_network.parameters(), self.network.parameters()
        for mean, weight in zip(means, weights, strict=True):
            mean.lerp_(weight, 1 / sample_count)


def _get_default_batch_size(train_row_count: int) -> int:
    batch_size = train_row_count // TARGET_STEPS_PER_EPOCH
    return min(max(batch_size, MIN_DEFAULT_BATCH_SIZE), MAX_DEFAULT_BATCH_SIZE)
