"""`StepInputs`: the tensors of one forward pass, and their padding to a few static shapes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from dist_textgraph.models.degraph.network import BatchNeighborhood
from dist_textgraph.models.encoder.network import TokenBatch
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.runtime.transfer import copy_to_device

MIN_PADDED_WORD_COUNT = 1024


class StepInputs(NamedTuple):
    targets: Tensor
    tokens: TokenBatch | None
    """None if the encoder is frozen."""

    neighborhood: BatchNeighborhood | None
    """None if only the encoder branch is trained."""

    dropout_key: int | Tensor


def pad_inputs(inputs: StepInputs, row_count: int) -> StepInputs:
    """Return only dense tensors, with `row_count` documents and a power of two of words.

    The added documents and words have no edges, so they do not affect the other rows' logits.
    """
    targets, tokens, neighborhood, dropout_key = inputs
    return StepInputs(
        _pad_rows(targets, row_count),
        tokens and TokenBatch(*(_pad_rows(tensor, row_count) for tensor in tokens)),
        neighborhood and _pad_neighborhood(neighborhood, row_count),
        targets.new_full((), int(dropout_key), dtype=torch.int64),
    )


def _pad_neighborhood(neighborhood: BatchNeighborhood, row_count: int) -> BatchNeighborhood:
    assert isinstance(neighborhood.edges, SparseMatrix)
    edges, device = neighborhood.edges.matrix.tocoo(), neighborhood.edges.device
    word_count = max(1 << (edges.shape[1] - 1).bit_length(), MIN_PADDED_WORD_COUNT)
    offsets = copy_to_device(edges.row.astype(np.int64) * word_count + edges.col, device)
    weights = copy_to_device(edges.data.astype(np.float32), device)
    dense_edges = weights.new_zeros(row_count * word_count).index_add_(0, offsets, weights)
    return BatchNeighborhood(
        edges=dense_edges.view(row_count, word_count),
        loop_weights=_pad_rows(neighborhood.loop_weights, row_count),
        document_ids=_pad_rows(neighborhood.document_ids, row_count),
        bank_vectors=_pad_rows(neighborhood.bank_vectors, row_count),
        word_ids=_pad_rows(neighborhood.word_ids, word_count),
        word_sums=_pad_rows(neighborhood.word_sums, word_count),
    )


def _pad_rows(tensor: Tensor, row_count: int) -> Tensor:
    """Append rows of zeros."""
    if len(tensor) == row_count:
        return tensor
    return pad(tensor, (0, 0) * (tensor.ndim - 1) + (0, row_count - len(tensor)))
