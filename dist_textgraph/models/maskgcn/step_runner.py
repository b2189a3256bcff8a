"""`MaskGCNStepRunner`: the forward pass, backward pass and update of one batch."""

from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_textgraph.config.train import TrainSettings
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.kernels.random import make_key
from dist_textgraph.models.maskgcn.dropout_masks import DropoutMasks, derive_mask_keys
from dist_textgraph.models.maskgcn.network import MaskGCN
from dist_textgraph.models.maskgcn.sentence_batch import SentenceBatch
from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.training.objective import Objective
from dist_textgraph.training.replicated_optimizer import ReplicatedOptimizer


def round_up_length(length: int) -> int:
    """Round up to 4, 8, ..., 32, 40, ..., 64, 80, ...: four lengths for each doubling."""
    multiple = max(1 << (length - 1).bit_length() >> 3, 4)
    return length + -length % multiple


class MaskGCNStepRunner:
    """Takes rows with the columns of `encode_sentences`, `node` and `target`.

    With `is_captured`, a full batch is padded to one of a few shapes and replayed as a CUDA graph.
    A step then never waits for the GPU, so the host prepares the next batch while it runs.
    """

    def __init__(
        self,
        network: MaskGCN,
        objective: Objective,
        communicator: Communicator,
        settings: TrainSettings,
        *,
        table_learning_rate: float,
        batch_size: int,
        is_captured: bool,
    ) -> None:
        self.network, self.objective, self.device = network, objective, communicator.device
        self.seed, self.batch_size, self.is_captured = settings.seed, batch_size, is_captured
        modules = [
            (module, table_learning_rate if name == "table" else settings.learning_rate)
            for name, module in network.named_children()
        ]
        self.optimizer = ReplicatedOptimizer(communicator, modules, network.table, is_captured)
        self.captured_pass = CapturedFunction(partial(self._backpropagate, batch_size), self.device)

    def train_step(self, rows: pa.RecordBatch, step: int, global_row_count: int) -> Tensor:
        """Update the weights with one batch, and return this worker's loss sum. A collective."""
        loss_sum = self.accumulate_gradients(rows, step, global_row_count)
        token_ids = np.concatenate([rows[name].flatten() for name in ("characters", "words")])
        self.optimizer.step(table_rows=token_ids)
        return loss_sum

    def accumulate_gradients(
        self, rows: pa.RecordBatch, step: int, global_row_count: int
    ) -> Tensor:
        """Add this worker's term of the gradient of the batch's mean loss; return its loss sum."""
        if not len(rows):
            return torch.zeros((), device=self.device)
        arrays = (derive_mask_keys(make_key(self.seed, step)), rows["node"], rows["target"])
        tensors = [copy_to_device(array, self.device) for array in arrays]
        # The few incomplete batches of an epoch have other sizes each time, so they run eagerly.
        if self.is_captured and global_row_count == self.batch_size:
            batch = SentenceBatch.from_encoded(rows, self.device, round_up_length)
            return self.captured_pass(batch, *tensors)
        batch = SentenceBatch.from_encoded(rows, self.device)
        return self._backpropagate(global_row_count, batch, *tensors)

    def _backpropagate(
        self,
        global_row_count: int,
        batch: SentenceBatch,
        mask_keys: Tensor,
        document_ids: Tensor,
        targets: Tensor,
    ) -> Tensor:
        logits = self.network(batch, DropoutMasks(self.network.settings, mask_keys, document_ids))
        loss_sum = self.objective.compute_loss(logits, targets)
        (loss_sum / global_row_count).backward()
        return loss_sum.detach()
