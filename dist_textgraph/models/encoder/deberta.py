"""DeBERTa-v2 and v3's forward pass over only the relative positions that a batch can reach.

transformers projects the whole position table in every layer, copies the projection for each
document, and builds the position indices with a host copy, which a CUDA graph cannot capture.
These functions read the stock model's modules and do not modify them, so the model is saved in the
stock format.

He et al., "DeBERTa: Decoding-enhanced BERT with Disentangled Attention", ICLR 2021.
"""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


class PositionWindow(NamedTuple):
    """The rows of the relative position table that one sequence length can reach."""

    embeddings: Tensor
    """(window, width)."""
    indices: Tensor
    """(length, length): the row of `embeddings` for query i and key j."""


def supports_windowed_attention(config: Any) -> bool:
    """Return whether `run_deberta` implements the model that `config` describes."""
    return (
        config.model_type == "deberta-v2"
        and bool(config.relative_attention)
        and not {"c2p", "p2c"}.isdisjoint(config.pos_att_type or ())
    )


def run_deberta(model: Any, token_ids: Tensor, mask: Tensor, key_bias: Tensor) -> Tensor:
    """Return the last hidden states, (batch, length, width), of a `DebertaV2Model`.

    They equal the stock model's wherever `mask` is 1. `key_bias`, (batch, 1, 1, length), is added
    to the attention scores to exclude padding.
    """
    encoder = model.encoder
    window = _select_window(encoder, token_ids.shape[1])
    states = embeddings = model.embeddings(input_ids=token_ids, mask=mask)
    for index, layer in enumerate(encoder.layer):
        context = _compute_attention(layer.attention.self, states, window, key_bias)
        states = layer.attention.output(context, states)
        states = layer.output(layer.intermediate(states), states)
        if index == 0 and encoder.conv is not None:
            states = encoder.conv(embeddings, states, mask)
    return states


def _select_window(encoder: Any, length: int) -> PositionWindow:
    table = encoder.get_rel_embedding()
    rows, indices_by_distance = _map_distances(
        length, encoder.position_buckets, encoder.max_relative_positions, table.device
    )
    positions = torch.arange(length, device=table.device)
    return PositionWindow(table[rows], indices_by_distance[positions[:, None] - positions + length])


@cache  # never evicted, because captured CUDA graphs read the tensors
def _map_distances(
    length: int, bucket_count: int, max_distance: int, device: torch.device
) -> tuple[slice, Tensor]:
    """Return the table rows of the distances in [-length, length), and each one's offset in them.

    The row is monotonic in the distance, so the rows are contiguous. Distance -length cannot
    occur; including it makes the row count even, which aligns the matrix products.
    """
    distances, span = torch.arange(-length, length), max_distance
    if bucket_count > 0:
        distances = make_log_bucket_position(distances, bucket_count, max_distance).long()
        span = bucket_count
    rows = (distances + span).clamp(0, 2 * span - 1)
    start, stop = int(rows.min()), int(rows.max()) + 1
    return slice(start, stop), (rows - start).to(device)


def _compute_attention(
    attention: Any, states: Tensor, window: PositionWindow, key_bias: Tensor
) -> Tensor:
    """Map (batch, length, width) states to the concatenated heads of softmax(S) V.

        S[i, j] = (Q[i] . K[j] + Q[i] . Kr[i - j] + K[j] . Qr[i - j]) / sqrt(3 head_width)

    Kr and Qr project the position embeddings. If the configuration omits the second term (c2p) or
    the third (p2c), the factor 3 is 2.
    """

    def project(projection: Any, inputs: Tensor) -> Tensor:
        return projection(inputs).unflatten(-1, (attention.num_attention_heads, -1))

    def score_positions(contents: Tensor, projection: Any, indices: Tensor) -> Tensor:
        scores = torch.einsum("blhd,whd->bhlw", contents, project(projection, positions))
        return scores.gather(-1, indices.expand(*scores.shape[:2], -1, -1))

    positions = attention.pos_dropout(window.embeddings)
    if torch.is_autocast_enabled(device_type := states.device.type):  # cast once, not per product
        dtype = torch.get_autocast_dtype(device_type)
        states, positions = states.to(dtype), positions.to(dtype)
    query = project(attention.query_proj, states)
    key = project(attention.key_proj, states)
    value = project(attention.value_proj, states)

    terms = []
    if "c2p" in attention.pos_att_type:
        projection = attention.key_proj if attention.share_att_key else attention.pos_key_proj
        terms.append(score_positions(query, projection, window.indices))
    if "p2c" in attention.pos_att_type:
        projection = attention.query_proj if attention.share_att_key else attention.pos_query_proj
        terms.append(score_positions(key, projection, window.indices.T).mT)
    scale = ((1 + len(terms)) * query.shape[-1]) ** -0.5
    bias = key_bias.to(query.dtype)
    for term in terms:
        bias = bias.add(term, alpha=scale)

    context = scaled_dot_product_attention(
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        attn_mask=bias.contiguous(),
        dropout_p=attention.dropout.p if attention.training else 0.0,
        scale=scale,
    )
    return context.transpose(1, 2).flatten(2)
