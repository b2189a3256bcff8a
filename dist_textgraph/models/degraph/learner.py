"""`DeGraphLearner`: each epoch trains, stores the encoder, and is scored with its new bank."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from dist_textgraph.artifacts.model_state import ModelState
from dist_textgraph.evaluation.metrics import Scores
from dist_textgraph.graph.document_range import DocumentRange
from dist_textgraph.kernels.cpu.csr import compact_columns
from dist_textgraph.models.degraph.network import BranchLogits, DeGraph, mix_branches
from dist_textgraph.models.degraph.step_runner import DeGraphStepRunner
from dist_textgraph.models.encoder.network import Encoder
from dist_textgraph.models.encoder.refresh import BankRefresher, split_into_shards
from dist_textgraph.models.encoder.version import EncoderVersion
from dist_textgraph.models.state_dicts import convert_to_arrays
from dist_textgraph.monitoring.events import BankSwitchedEvent
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.training.batch_sampler import RowIndices
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.context import TrainingContext
from dist_textgraph.training.graph_sampler import NeighborSampler
from dist_textgraph.training.learner import Learner

GRAPH_WEIGHT_CANDIDATES = [tenths / 10 for tenths in range(11)]


@contextmanager
def open_degraph_learner(context: TrainingContext) -> Iterator[Learner]:
    """Yield a learner, with the graph servers and refresh actors that its settings require."""
    with ExitStack() as stack:
        is_sampled = context.train.engine == "sampled"
        sampler = stack.enter_context(context.open_sampler()) if is_sampled else None
        actors = stack.enter_context(context.open_auxiliary_workers())
        refresher = BankRefresher(context.partition.graph, context.controller, actors)
        yield DeGraphLearner(context, sampler, stack.enter_context(closing(refresher)))


@dataclass(frozen=True)
class Snapshot:
    """The model at the end of an epoch."""

    loss: float
    network: DeGraph
    version: EncoderVersion | None
    """The encoder. None before the last epoch of the warm-up, as those are not stored."""

    has_bank: bool


class DeGraphLearner(Learner):
    """Scores each epoch's snapshot with the bank of that snapshot's own encoder.

    With refresh.mode=overlapped, training runs one epoch ahead of the snapshot that is being
    refreshed and scored.
    """

    def __init__(
        self, context: TrainingContext, sampler: NeighborSampler | None, refresher: BankRefresher
    ) -> None:
        self.context, self.refresher = context, refresher
        pretrained = EncoderVersion(context.checkpoint_directory, 0)
        self.encoder = pretrained.load_encoder(context.device)
        class_count = len(context.labels.classes)
        self.network = DeGraph(context.model, self.encoder.width, class_count, context.train.seed)
        self.step_runner = DeGraphStepRunner(
            self.encoder,
            self.network.to(context.device),
            partition=context.partition,
            train_split=context.labels.train,
            objective=context.objective,
            settings=context.train,
            encoder_settings=context.encoder,
            controller=context.controller,
            sampler=sampler,
        )
        self.warmup_epochs = self.step_runner.warmup_epochs
        self.uses_bank = context.encoder.frozen or context.model.graph_weight > 0
        self.bank_version = pretrained if self.uses_bank and not self.warmup_epochs else None
        self.trained_epoch_count = 0
        self.pending_snapshots = deque[Snapshot]()
        self.best_snapshot: Snapshot | None = None
        self.warmup_scores: dict[str, Scores | None] | None = None
        self._complete_banks = set[EncoderVersion]()
        self._has_prepared_banks = False

    def prepare_banks(self) -> None:
        """Build the bank that a new run starts with, or the missing shards of a resumed run's."""
        if self.bank_version:
            self.refresher.build_bank(self.bank_version)
            self._load_bank(self.bank_version)
        for snapshot in self.pending_snapshots:
            self._start_refresh(snapshot)
        self._has_prepared_banks = True

    def train_epoch(self, epoch: int) -> float:
        if not self._has_prepared_banks:
            self.prepare_banks()
        runs_ahead = self.context.refresh.mode == "overlapped" and epoch > self.warmup_epochs
        while self.trained_epoch_count < min(epoch + runs_ahead, self.context.train.epochs):
            loss = self.step_runner.run_epoch(self.trained_epoch_count + 1)
            self.trained_epoch_count += 1
            self.pending_snapshots.append(self._take_snapshot(loss))
            self._start_refresh(self.pending_snapshots[-1], self.encoder)
        # A checkpoint may be saved while the bank is awaited. It must still hold this snapshot.
        self._activate_snapshot(self.pending_snapshots[0])
        self.pending_snapshots.popleft()
        if epoch == self.warmup_epochs and self.uses_bank:
            self.warmup_scores = self._score_held_out_splits(graph_weight=0)
        elif self.context.model.choose_graph_weight and self.active_snapshot.has_bank:
            self._select_graph_weight()
        self._remove_unused_versions()
        return self.active_snapshot.loss

    @torch.no_grad()
    def compute_logits(self, rows: Tensor) -> Tensor:
        network = self.active_snapshot.network
        if not self.active_snapshot.has_bank:
            texts = self.context.partition.documents.read_texts(rows.cpu().numpy())
            return network.compute_encoder_logits(self.encoder.embed_texts(texts))
        graph_weight = network.graph_weight if self.trained_epoch_count > self.warmup_epochs else 0
        branches = self._compute_branch_logits(rows)
        return mix_branches(branches, graph_weight, self.context.objective.head)

    def record_best_epoch(self) -> None:
        self.best_snapshot = self.active_snapshot

    def finalize_model(self) -> None:
        assert self.best_snapshot
        version = self.best_snapshot.version
        assert version
        if version not in self._complete_banks:
            self.refresher.build_bank(version)
            self._load_bank(version)
        self._activate_snapshot(replace(self.best_snapshot, has_bank=True))

    def get_extra_metrics(self) -> dict[str, Any]:
        graph_weight = self.active_snapshot.network.graph_weight
        return {
            "graph_weight": graph_weight,
            "warmed_up_encoder": self.warmup_scores,
            "encoder_branch": self._score_held_out_splits(0) if graph_weight < 1 else None,
            "graph_branch": self._score_held_out_splits(1) if graph_weight > 0 else None,
        }

    def export_model(self) -> ModelState:
        context, network = self.context, self.active_snapshot.network
        assert self.bank_version
        vocabulary = context.partition.graph.read_word_vocabulary()
        return ModelState(
            context.model.model_copy(update={"graph_weight": network.graph_weight}),
            context.labels.classes,
            {"words": vocabulary.select(["token", "idf", "degree"])},
            convert_to_arrays(network.state_dict() | {"word_messages": self.word_messages}),
            self.bank_version.read_files() if context.communicator.rank == 0 else {},
        )

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        """Banks are not in the checkpoint: `prepare_banks` rebuilds any missing shards."""
        self.step_runner.save_or_load_state(checkpoint)
        self.trained_epoch_count = checkpoint.register_value("trained", self.trained_epoch_count)
        self.warmup_scores = checkpoint.register_value("warmed up", self.warmup_scores)
        self.bank_version = self._register_version(checkpoint, "bank", self.bank_version)
        if checkpoint.register_value("has kept", self.best_snapshot is not None):
            self.best_snapshot = self._register_snapshot(checkpoint, "kept", self.best_snapshot)
        pending_count = checkpoint.register_value("waiting", len(self.pending_snapshots))
        self.pending_snapshots = deque(
            self._register_snapshot(checkpoint, f"waiting-{index}", snapshot)
            for index, snapshot in zip_longest(range(pending_count), self.pending_snapshots)
        )

    def _register_snapshot(
        self, checkpoint: CheckpointIO, name: str, snapshot: Snapshot | None
    ) -> Snapshot:
        snapshot = snapshot or Snapshot(0, copy.deepcopy(self.network), None, has_bank=False)
        network = snapshot.network
        checkpoint.register_replicated_tensors(name, network.state_dict())
        loss, has_bank, network.graph_weight = checkpoint.register_value(
            name, (snapshot.loss, snapshot.has_bank, network.graph_weight)
        )
        version = self._register_version(checkpoint, name, snapshot.version)
        return Snapshot(loss, network, version, has_bank)

    def _register_version(
        self, checkpoint: CheckpointIO, name: str, version: EncoderVersion | None
    ) -> EncoderVersion | None:
        number = checkpoint.register_value(f"{name} version", version.number if version else None)
        if number is None:
            return None
        version = EncoderVersion(self.context.checkpoint_directory, number)
        checkpoint.register_dependency(version.encoder_directory)
        return version

    def _take_snapshot(self, loss: float) -> Snapshot:
        context, network = self.context, copy.deepcopy(self.network)
        if context.encoder.frozen:
            return Snapshot(loss, network, self.bank_version, has_bank=True)
        if self.trained_epoch_count < self.warmup_epochs:
            return Snapshot(loss, network, None, has_bank=False)
        version = EncoderVersion(context.checkpoint_directory, self.trained_epoch_count)
        if context.communicator.rank == 0:
            version.save_files(self.encoder.to_files())
        context.communicator.barrier()
        return Snapshot(loss, network, version, self.uses_bank)

    def _start_refresh(self, snapshot: Snapshot, encoder: Encoder | None = None) -> None:
        if snapshot.has_bank and snapshot.version and snapshot.version != self.bank_version:
            self.refresher.start_refresh(snapshot.version, encoder)

    def _activate_snapshot(self, snapshot: Snapshot) -> None:
        """Make `snapshot` the scored model: load its bank, and compute its word messages."""
        self.active_snapshot = snapshot
        if not (snapshot.has_bank and snapshot.version):
            return
        if snapshot.version != self.bank_version:
            self.refresher.wait_for_refresh(snapshot.version)
            self._load_bank(snapshot.version)
        partition = self.context.partition
        snapshot.network.centre.copy_(self.network.centre)
        with torch.no_grad():
            local_messages = snapshot.network.compute_messages(self._local_word_sums)
        messages = local_messages.new_zeros(partition.graph.word_count, local_messages.shape[1])
        messages[partition.word_ids] = local_messages
        self.word_messages = self.context.communicator.all_reduce(messages)

    def _load_bank(self, version: EncoderVersion) -> None:
        """Sum P = A_wd (X - c) over all shards of `version`, and train on that bank from now on."""
        context, width, center = self.context, self.encoder.width, self.network.centre
        if not context.encoder.frozen:  # a frozen encoder's mean does not drift
            center.copy_(self._compute_bank_mean(version))
        word_sums = torch.zeros(context.partition.graph.word_count, width, device=context.device)
        train_vectors = [torch.empty(0, width)]
        for shard, train_indices in self._group_by_shard(context.labels.train.rows):
            vectors = version.read_vectors(shard)
            word_ids, edges = compact_columns(shard.build_normalized_edges()[0])
            centered_vectors = vectors.to(context.device) - center
            shard_sums = SparseMatrix(edges, context.device).T.multiply(centered_vectors)
            word_sums.index_add_(0, context.communicator.to_tensor(word_ids), shard_sums)
            train_vectors.append(vectors[train_indices])
        context.communicator.all_reduce(word_sums)
        self.step_runner.bank.load_vectors(torch.cat(train_vectors), word_sums)
        self._local_word_sums, self.bank_version = word_sums[context.partition.word_ids], version
        self._complete_banks.add(version)
        if not context.encoder.frozen:
            context.controller.emit_from_rank_zero(BankSwitchedEvent(version.number))

    def _compute_bank_mean(self, version: EncoderVersion) -> Tensor:
        partition, communicator = self.context.partition, self.context.communicator
        local_sum = torch.zeros(self.encoder.width, dtype=torch.float64)
        for shard in split_into_shards(partition.documents):
            local_sum += version.read_vectors(shard).sum(dim=0)
        global_sum = communicator.all_reduce(local_sum.to(communicator.device))
        return global_sum / partition.graph.document_count

    def _group_by_shard(self, rows: Tensor) -> Iterator[tuple[DocumentRange, RowIndices]]:
        """Yield each local shard, with the indices in it of the ascending partition `rows`."""
        documents = self.context.partition.documents
        global_rows = documents.start + rows.cpu().numpy()
        for shard in split_into_shards(documents):
            start, stop = global_rows.searchsorted([shard.start, shard.stop])
            yield shard, global_rows[start:stop] - shard.start

    @torch.no_grad()
    def _compute_branch_logits(self, rows: Tensor) -> BranchLogits:
        network, messages = self.active_snapshot.network, self.word_messages
        assert self.bank_version
        chunks = [BranchLogits(messages[:0], messages[:0])]
        for shard, indices in self._group_by_shard(rows):
            if len(indices):
                vectors = self.bank_version.read_vectors(shard)[indices].to(self.context.device)
                edges, loop_weights = (array[indices] for array in shard.build_normalized_edges())
                chunks.append(network.compute_branch_logits(vectors, edges, loop_weights, messages))
        return BranchLogits(*map(torch.cat, zip(*chunks, strict=True)))

    def _select_graph_weight(self) -> None:
        """Give the active snapshot the candidate weight with the lowest validation loss."""
        val, objective = self.context.labels.val, self.context.objective
        if not val.global_row_count:
            return
        branches = self._compute_branch_logits(val.rows)
        losses = [
            objective.compute_loss(mix_branches(branches, weight, objective.head), val.targets)
            for weight in GRAPH_WEIGHT_CANDIDATES
        ]
        best_index = self.context.communicator.all_reduce(torch.stack(losses)).argmin()
        self.active_snapshot.network.graph_weight = GRAPH_WEIGHT_CANDIDATES[best_index]

    def _score_held_out_splits(self, graph_weight: float) -> dict[str, Scores | None]:
        context, scores = self.context, {}
        for name, split in [("val", context.labels.val), ("test", context.labels.test)]:
            branches = self._compute_branch_logits(split.rows)
            logits = mix_branches(branches, graph_weight, context.objective.head)
            scores[name] = context.compute_scores(split, logits)
        return scores

    def _remove_unused_versions(self) -> None:
        """Delete the trained versions that no snapshot or checkpoint refers to."""
        context, checkpoints = self.context, self.context.controller.checkpoints
        snapshots = [self.active_snapshot, self.best_snapshot, *self.pending_snapshots]
        in_use = {self.bank_version, *(snapshot.version for snapshot in snapshots if snapshot)}
        checkpointed_names = checkpoints.referenced_names if checkpoints else set()
        context.communicator.barrier()
        if context.communicator.rank == 0 and not context.encoder.frozen:
            for version in set(EncoderVersion.list_trained(context.checkpoint_directory)) - in_use:
                if version.directory.name not in checkpointed_names:
                    version.remove()
