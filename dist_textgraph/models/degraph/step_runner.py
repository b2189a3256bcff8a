"""`DeGraphStepRunner`: the training steps of the encoder's warm-up and of the joint phase."""

import math

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_textgraph.config.model import EncoderSettings
from dist_textgraph.config.train import TrainSettings
from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.kernels.random import make_key
from dist_textgraph.models.degraph.memory_bank import LocalMemoryBank, MemoryBank, RemoteMemoryBank
from dist_textgraph.models.degraph.network import DeGraph, mix_branches
from dist_textgraph.models.degraph.schedule import (
    DEFAULT_BATCH_SIZE,
    get_default_batch_size,
    get_encoder_learning_rate,
    get_learning_rate_scale,
)
from dist_textgraph.models.degraph.step_inputs import StepInputs, pad_inputs
from dist_textgraph.models.encoder.network import TENSOR_CORE_ALIGNMENT, Encoder
from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.training.batch_sampler import Batch, LengthBucketSampler, RowIndices
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.controller import TrainingController
from dist_textgraph.training.graph_sampler import NeighborSampler
from dist_textgraph.training.labels import Split
from dist_textgraph.training.objective import Objective
from dist_textgraph.training.replicated_optimizer import ModuleWithRate, ReplicatedOptimizer

CAPTURED_LENGTH_MULTIPLE = 16
MAX_CAPTURED_ROW_COUNT = 1024  # a captured pass holds a dense (rows, words) matrix of edges


class DeGraphStepRunner:
    """Trains one worker's replica of the encoder and the network on its rows of each batch.

    On a GPU, each forward and backward pass is padded to one of a few shapes and replayed as a CUDA
    graph. A step never waits for the GPU, so the host prepares the next batch while it runs.
    """

    def __init__(
        self,
        encoder: Encoder,
        network: DeGraph,
        *,
        partition: GraphPartition,
        train_split: Split,
        objective: Objective,
        settings: TrainSettings,
        encoder_settings: EncoderSettings,
        controller: TrainingController,
        sampler: NeighborSampler | None,
    ) -> None:
        self.encoder, self.network, self.objective = encoder, network, objective
        self.settings, self.encoder_settings = settings, encoder_settings
        self.controller, self.communicator = controller, controller.communicator
        self.is_frozen = encoder_settings.frozen
        self.warmup_epochs = (
            0 if self.is_frozen else min(encoder_settings.warmup_epochs, settings.epochs - 1)
        )
        self.optimizer: ReplicatedOptimizer
        self.is_warmup: bool | None = None
        """The current phase. None before the first step."""

        documents, train_rows = partition.documents, train_split.rows.cpu().numpy()
        columns = {
            "node": documents.node_ids[train_rows],
            "target": train_split.targets.cpu().numpy(),
        }
        if self.is_frozen:  # no tokens are padded, so batches need not have similar lengths
            lengths = np.zeros(len(train_rows), np.int64)
        else:
            columns["tokens"] = tokens = encoder.tokenize_texts(documents.read_texts(train_rows))
            lengths = tokens.value_lengths().to_numpy()
        batch_size = settings.batch_size or get_default_batch_size(
            self.communicator.device, self.communicator.world_size, train_split.global_row_count
        )
        self.batch_sampler = LengthBucketSampler(
            self.communicator, lengths, batch_size, settings.seed
        )
        self.local_rows = self.batch_sampler.distribute_rows(pa.record_batch(columns))
        bank_rows = (partition, self.communicator, train_rows, self.local_rows["node"].to_numpy())
        self.bank: MemoryBank = (
            RemoteMemoryBank(*bank_rows, sampler, encoder.width)
            if sampler
            else LocalMemoryBank(*bank_rows, self.batch_sampler)
        )

    def run_epoch(self, epoch: int) -> float:
        """Run the remaining steps of `epoch`, and return its mean loss over all workers."""
        is_warmup = epoch <= self.warmup_epochs
        if is_warmup != self.is_warmup:
            self.begin_phase(is_warmup)
        start_epoch = 0 if is_warmup else self.warmup_epochs
        stop_epoch = self.warmup_epochs if is_warmup else self.settings.epochs
        batches = self.batch_sampler.get_batches(epoch)

        def run_scheduled_step(batch: Batch, step: int) -> Tensor:
            progress = ((step + 0.5) / len(batches) - start_epoch) / (stop_epoch - start_epoch)
            scale = 1 if self.is_frozen else get_learning_rate_scale(progress)
            return self.train_step(batch, step, scale)

        remaining_batches = batches[self.controller.completed_step_count :]
        loss_sum = self.controller.run_steps(
            epoch, len(batches), remaining_batches, run_scheduled_step
        )
        return loss_sum / self.batch_sampler.global_row_count

    def begin_phase(self, is_warmup: bool) -> None:
        """Start the warm-up or the joint phase, with a new optimizer and new CUDA graphs."""
        if self.is_warmup is not None:
            self.optimizer.close()
        self.is_warmup, token_table = is_warmup, None
        batch_size = self.batch_sampler.batch_size
        modules: list[ModuleWithRate] = [(self.network, self.settings.learning_rate)]
        if not self.is_frozen:
            batch_growth = 1 if self.settings.batch_size else batch_size / DEFAULT_BATCH_SIZE
            learning_rate = get_encoder_learning_rate(
                self.encoder_settings, self.encoder.width, is_warmup, batch_growth
            )
            modules.append((self.encoder, learning_rate))
            token_table = self.encoder.model.get_input_embeddings()

        local_batch_size = math.ceil(batch_size / self.communicator.world_size)
        micro_batch_size = self.encoder_settings.micro_batch_size or local_batch_size
        self._min_padded_row_count = min(local_batch_size, micro_batch_size)
        can_capture = self.encoder.is_on_gpu if self.is_frozen else self.encoder.is_capturable
        is_captured = can_capture and self._min_padded_row_count <= MAX_CAPTURED_ROW_COUNT
        self.captured_pass = (
            CapturedFunction(self._backpropagate_padded, self.communicator.device)
            if is_captured
            else None
        )
        self.optimizer = ReplicatedOptimizer(self.communicator, modules, token_table, is_captured)

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        is_warmup = checkpoint.register_value("warming", self.is_warmup)
        if is_warmup is None:
            return
        if not self.settings.batch_size:  # the default depends on the device and the world size
            self.batch_sampler.batch_size = checkpoint.register_optional_value(
                "batch size", self.batch_sampler.batch_size, default=DEFAULT_BATCH_SIZE
            )
        if checkpoint.is_loading:
            self.begin_phase(is_warmup)
        checkpoint.register_replicated_tensors("network", self.network.state_dict())
        if not self.is_frozen:
            checkpoint.register_replicated_tensors("encoder", self.encoder.state_dict())
        self.optimizer.save_or_load_state(checkpoint)

    def train_step(self, batch: Batch, step: int, learning_rate_scale: float) -> Tensor:
        """Update the weights with one batch, and return this worker's loss sum. A collective."""
        loss_sum = self.accumulate_gradients(batch, step)
        token_ids = (
            () if self.is_frozen else self.local_rows["tokens"].take(batch.indices).flatten()
        )
        self.optimizer.step(learning_rate_scale, token_ids)
        self.controller.trained_document_count += len(batch.indices)
        return loss_sum

    def accumulate_gradients(self, batch: Batch, step: int) -> Tensor:
        """Add this worker's term of the gradient of the batch's mean loss; return its loss sum."""
        device = self.communicator.device
        if not self.is_frozen:
            self.encoder.train()
            # A replayed graph reads the generator's current seed, like an eager pass.
            set_seed = torch.manual_seed if device == "cpu" else torch.cuda.manual_seed
            set_seed(make_key(self.settings.seed, "encoder", step, self.communicator.rank))
        loss_sum = torch.zeros((), device=device)
        micro_batch_size = self.encoder_settings.micro_batch_size or batch.global_row_count
        for start in range(0, len(batch.indices), micro_batch_size):
            inputs = self.read_inputs(batch.indices[start : start + micro_batch_size], step)
            loss_sum += self._backpropagate(inputs, batch.global_row_count)
        return loss_sum

    def read_inputs(self, indices: RowIndices, step: int) -> StepInputs:
        """Return the inputs of a pass over the local rows at `indices`."""
        rows, tokens, neighborhood = self.local_rows.take(indices), None, None
        if not self.is_frozen:
            tokens = self.encoder.pad_documents(rows["tokens"], CAPTURED_LENGTH_MULTIPLE)
        if self.is_frozen or (self.network.graph_weight and not self.is_warmup):
            neighborhood = self.bank.read_neighborhood(indices)
        targets = copy_to_device(rows["target"], self.communicator.device)
        dropout_key = make_key(self.settings.seed, "dropout", step)
        return StepInputs(targets, tokens, neighborhood, dropout_key)

    def compute_logits(self, inputs: StepInputs) -> Tensor:
        """Return (rows, classes) logits or, with a frozen encoder, (branches, rows, classes)."""
        vectors = None if self.is_frozen else self.encoder(inputs.tokens)
        if inputs.neighborhood is None:
            assert vectors is not None
            return self.network.compute_encoder_logits(vectors)
        branches = self.network(vectors, inputs.neighborhood, inputs.dropout_key)
        if self.is_frozen:
            return torch.stack(branches)
        return mix_branches(branches, self.network.graph_weight, self.objective.head)

    def _compute_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if not self.is_frozen:
            return self.objective.compute_loss(logits, targets)
        # Each branch has its own loss: with no warm-up, the mixture's loss lets a branch ignore
        # the classes that the other branch predicts.
        graph_loss = self.objective.compute_loss(logits[0], targets)
        encoder_loss = self.objective.compute_loss(logits[1], targets)
        graph_weight = self.network.graph_weight
        return graph_weight * graph_loss + (1 - graph_weight) * encoder_loss

    def _backpropagate(self, inputs: StepInputs, global_row_count: int) -> Tensor:
        """Accumulate the gradient of loss / `global_row_count`, and return the loss."""
        if self.captured_pass is None:
            loss = self._compute_loss(self.compute_logits(inputs), inputs.targets)
            (loss / global_row_count).backward()
            return loss.detach()
        row_count, padded_row_count = len(inputs.targets), self._min_padded_row_count
        if row_count > padded_row_count:  # a batch is uneven if the world size does not divide it
            padded_row_count = row_count + -row_count % TENSOR_CORE_ALIGNMENT
        row_weights = torch.zeros(padded_row_count, 1, device=self.communicator.device)
        row_weights[:row_count].fill_(1 / global_row_count)
        logits = self.captured_pass(pad_inputs(inputs, padded_row_count), row_weights)
        return self._compute_loss(logits[..., :row_count, :], inputs.targets)

    def _backpropagate_padded(self, inputs: StepInputs, row_weights: Tensor) -> Tensor:
        """Accumulate the gradient of the weighted sum of the rows' losses; return the logits."""
        logits = self.compute_logits(inputs)
        (gradient,) = torch.autograd.grad(self._compute_loss(logits, inputs.targets), logits)
        logits.backward(gradient * row_weights)
        return logits.detach()
