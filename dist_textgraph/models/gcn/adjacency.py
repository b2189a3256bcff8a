"""The normalized adjacency matrix A as a linear operator that is distributed over the workers.

A worker holds the states of its own nodes: its words, then its documents. A product all-gathers
the word states, multiplies locally, and reduce-scatters the partial sums of the word rows. The
communication is therefore proportional to the vocabulary, whatever the number of documents.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.graph.partition import GraphPartition, build_self_loops
from dist_textgraph.kernels.cpu.csr import AxisMapping, SparseBlock, assemble_csr
from dist_textgraph.ops.sparse import SparseMatrix, apply_linear_map
from dist_textgraph.runtime.allocation import allocate_rows_like


class Adjacency(ABC):
    """An `AdjacencyBlock` from this worker's nodes to the same nodes. Products are collectives."""

    def __init__(self, partition: GraphPartition, communicator: Communicator) -> None:
        self.partition, self.communicator = partition, communicator
        self.sources = communicator.to_tensor(partition.node_ids)
        self.local_word_count = len(partition.word_ids)
        self.word_slot_count = partition.world_size * partition.max_local_word_count
        self._name_factor = None
        if partition.graph.name_word_count:
            self._name_factor = SparseMatrix(partition.build_name_factor(), communicator.device)

    @abstractmethod
    def __matmul__(self, states: Tensor) -> Tensor: ...

    @abstractmethod
    def multiply_document_rows(self, states: Tensor) -> Tensor:
        """Return only the document rows of A @ states."""

    def gather_word_states(self, states: Tensor) -> Tensor:
        """Return the states of all workers' words, in canonical order."""
        word_slots = self._all_gather_words(states[: self.local_word_count])
        return word_slots[self.partition.round_robin_word_mapping.indices]

    def compute_name_states(self, document_states: Tensor) -> Tensor:
        """Return S^T D^-1/2 H, (name words, width), summed over all workers' documents."""
        assert self._name_factor
        return self.communicator.all_reduce(self._name_factor.T.multiply(document_states))

    def _add_name_product(self, output: Tensor, document_states: Tensor) -> Tensor:
        """Add the product with the name block, D^-1/2 S S^T D^-1/2, to `output` in place."""
        if self._name_factor:
            output.add_(self._name_factor.multiply(self.compute_name_states(document_states)))
        return output

    def _all_gather_words(self, states: Tensor) -> Tensor:
        """Map (local words + n, width) to (word slots + n, width); the last n rows are copied."""
        communicator, word_count = self.communicator, self.local_word_count
        if communicator.world_size == 1:
            return states
        output = allocate_rows_like(states, self.word_slot_count + len(states) - word_count)
        slots_by_rank = output[: self.word_slot_count].unflatten(0, (communicator.world_size, -1))
        local_slots = slots_by_rank[communicator.rank]
        local_slots[:word_count], local_slots[word_count:] = states[:word_count], 0
        output[self.word_slot_count :] = states[word_count:]
        communicator.all_gather(slots_by_rank)
        return output

    def _reduce_scatter_words(self, partial_sums: Tensor) -> Tensor:
        """Apply the adjoint of `_all_gather_words`."""
        communicator, word_count = self.communicator, self.local_word_count
        if communicator.world_size == 1:
            return partial_sums
        word_sums, other_rows = partial_sums.tensor_split([self.word_slot_count])
        output = allocate_rows_like(partial_sums, word_count + len(other_rows))
        sums_by_rank = word_sums.unflatten(0, (communicator.world_size, -1))
        communicator.reduce_scatter(sums_by_rank, output[:word_count])
        output[word_count:] = other_rows
        return output


@dataclass(frozen=True)
class DocumentRows:
    """An `AdjacencyBlock` from this worker's nodes to its documents, for the last layer."""

    adjacency: Adjacency

    @property
    def sources(self) -> Tensor:
        return self.adjacency.sources

    def __matmul__(self, states: Tensor) -> Tensor:
        return self.adjacency.multiply_document_rows(states)


class InMemoryAdjacency(Adjacency):
    """Holds the partition's edges on the device. Its products are differentiable."""

    def __init__(self, partition: GraphPartition, communicator: Communicator) -> None:
        super().__init__(partition, communicator)
        self.local_matrix = SparseMatrix(partition.build_adjacency(), communicator.device)

    def __matmul__(self, states: Tensor) -> Tensor:
        return apply_linear_map(states, self.multiply, adjoint=self.multiply)  # A is symmetric

    def multiply_document_rows(self, states: Tensor) -> Tensor:
        return apply_linear_map(states, self._multiply_rows, self.multiply_document_columns)

    def multiply(self, states: Tensor) -> Tensor:
        """Return A @ states, outside autograd."""
        partial_sums = self.local_matrix.multiply(self._all_gather_words(states))
        output = self._reduce_scatter_words(partial_sums)
        self._add_name_product(output[self.local_word_count :], states[self.local_word_count :])
        return output

    def multiply_document_columns(self, document_states: Tensor) -> Tensor:
        """Apply the adjoint of `multiply_document_rows`, outside autograd."""
        output = self._reduce_scatter_words(self._document_rows.T.multiply(document_states))
        self._add_name_product(output[self.local_word_count :], document_states)
        return output

    def _multiply_rows(self, states: Tensor) -> Tensor:
        output = self._document_rows.multiply(self._all_gather_words(states))
        return self._add_name_product(output, states[self.local_word_count :])

    @cached_property
    def _document_rows(self) -> SparseMatrix:
        return self.local_matrix.select_rows(slice(self.word_slot_count, None))


class StreamedAdjacency(Adjacency):
    """Reads the documents' edges from storage in chunks. Its products are not differentiable."""

    def __matmul__(self, states: Tensor) -> Tensor:
        word_count = self.local_word_count
        word_states = self._all_gather_words(states[:word_count])
        output = allocate_rows_like(states, len(states))
        word_sums = self._word_edges.multiply(word_states)
        for rows, edges, self_loops in self._read_chunks():
            output[rows] = edges.multiply(word_states).addcmul_(self_loops, states[rows])
            word_sums += edges.T.multiply(states[rows])
        output[:word_count] = self._reduce_scatter_words(word_sums)
        self._add_name_product(output[word_count:], states[word_count:])
        return output

    def multiply_document_rows(self, states: Tensor) -> Tensor:
        word_states = self._all_gather_words(states[: self.local_word_count])
        products = [
            edges.multiply(word_states) + self_loops * states[rows]
            for rows, edges, self_loops in self._read_chunks()
        ]
        return self._add_name_product(torch.cat(products), states[self.local_word_count :])

    @cached_property
    def _word_edges(self) -> SparseMatrix:
        words = self.partition.round_robin_word_mapping
        blocks = [
            *self.partition.iter_word_edge_blocks(words, words),
            build_self_loops(self.partition.mask_remote_words(words), words),
        ]
        return self._assemble_matrix(blocks, self.word_slot_count)

    def _read_chunks(self) -> Iterator[tuple[slice, SparseMatrix, Tensor]]:
        """Yield each chunk's rows of the states, its edges to words, and its self-loop weights."""
        first_row, words = self.local_word_count, self.partition.round_robin_word_mapping
        for chunk in self.partition.documents.split_evenly():
            documents = AxisMapping(np.arange(len(chunk)), chunk.compute_scales())
            block = SparseBlock(chunk.read_word_weights(), documents, words)
            self_loops = documents.scales**2 * chunk.compute_unnamed_mask()
            yield (
                slice(first_row, first_row + len(chunk)),
                self._assemble_matrix([block], len(chunk)),
                self.communicator.to_tensor(self_loops)[:, None],
            )
            first_row += len(chunk)

    def _assemble_matrix(self, blocks: list[SparseBlock], row_count: int) -> SparseMatrix:
        matrix = assemble_csr(blocks, (row_count, self.word_slot_count))
        return SparseMatrix(matrix, self.communicator.device)
