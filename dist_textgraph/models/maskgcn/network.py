"""MaskGCN (Sun et al., 2023): three masked graphs of each document, then a BiLSTM.

With E the embedding table, and M the (words, characters) matrix that averages each word's span:

    C = block(E[characters], all character pairs)           (documents, characters, width)
    W = block(M C + E[words], all word pairs)               (documents, words, width)
    logits = head(BiLSTM(block(W, dependency arcs)))        (documents, classes)

An edge's weight is the cosine of its endpoints' rows of E, so the graphs change as E is trained.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.kernels.random import make_key
from dist_textgraph.models.maskgcn.dropout_masks import DropoutMasks
from dist_textgraph.models.maskgcn.layers import (
    BiLSTM,
    GraphAttentionBlock,
    apply_dropout,
    build_cosine_adjacency,
)
from dist_textgraph.models.maskgcn.sentence_batch import (
    UNKNOWN_TOKEN_ID,
    SentenceBatch,
    iter_padded_batches,
)

LAYER_ORDER = ("table", "characters", "spans", "words", "arcs")


class LayerOutput(NamedTuple):
    name: str
    states: Tensor
    is_node: Tensor


class MaskGCN(nn.Module):
    def __init__(
        self, settings: ModelSettings, table: Tensor, class_count: int, seed: int = 0
    ) -> None:
        super().__init__()
        self.settings, width = settings, table.shape[1]
        self.table = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=UNKNOWN_TOKEN_ID)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(make_key(seed, "weights"))
            self.blocks = nn.ModuleDict(
                {name: GraphAttentionBlock(name, width) for name in settings.graphs}
            )
            self.lstm = BiLSTM(width, settings.hidden)
            self.head = nn.Linear(2 * settings.hidden, class_count)

    @property
    def layer_names(self) -> list[str]:
        enabled_names = {"table", self.settings.alignment, *self.blocks}
        return [name for name in LAYER_ORDER if name in enabled_names]

    def forward(self, batch: SentenceBatch, masks: DropoutMasks | None = None) -> Tensor:
        *_, last_layer = self.iter_layer_outputs(batch, masks)
        summary = self.lstm(last_layer.states, last_layer.is_node)
        return self.head(apply_dropout(summary, masks, "summary"))

    @torch.no_grad()
    def compute_logits(self, encoded_sentences: pa.RecordBatch) -> Tensor:
        """Return the logits of any number of rows, computed in batches of similar length."""
        logits = self.head.bias.new_empty(len(encoded_sentences), self.head.out_features)
        for row_indices, batch in iter_padded_batches(encoded_sentences, str(logits.device)):
            logits[row_indices] = self(batch)
        return logits

    def iter_layer_outputs(
        self, batch: SentenceBatch, masks: DropoutMasks | None = None
    ) -> Iterator[LayerOutput]:
        """Yield the output of each of `layer_names`."""
        word_count = batch.words.shape[1]
        characters = self.table(batch.characters)
        is_in_span = one_hot(batch.spans, word_count).mT * batch.is_character[:, None]
        span_means = is_in_span / is_in_span.sum(dim=2, keepdim=True).clamp(min=1)
        is_unknown = (batch.words == UNKNOWN_TOKEN_ID)[..., None]
        words = self.table(batch.words) + (is_unknown * span_means) @ characters

        states, is_node = apply_dropout(characters, masks, "character vectors"), batch.is_character
        yield LayerOutput("table", states, is_node)
        if "characters" in self.blocks:
            adjacency = self._build_adjacency("characters", characters, _pair_all(is_node), masks)
            states = self.blocks["characters"](states, adjacency, is_node, masks)
            yield LayerOutput("characters", states, is_node)
        if self.settings.alignment == "spans":
            states = span_means @ states + apply_dropout(words, masks, "word vectors")
            is_node = batch.is_word
            yield LayerOutput("spans", states, is_node)

        is_head = one_hot(batch.heads, word_count).bool() & batch.is_word[..., None]
        edge_masks = {"words": _pair_all(batch.is_word), "arcs": is_head | is_head.mT}
        padding = states.shape[1] - word_count  # with alignment=padding, word i is character i
        for name, is_edge in edge_masks.items():
            if name in self.blocks:
                is_padded_edge = pad(is_edge, (0, padding, 0, padding))
                padded_words = pad(words, (0, 0, 0, padding))
                adjacency = self._build_adjacency(name, padded_words, is_padded_edge, masks)
                states = self.blocks[name](states, adjacency, is_node, masks)
                yield LayerOutput(name, states, is_node)

    def _build_adjacency(
        self, graph_name: str, vectors: Tensor, is_edge: Tensor, masks: DropoutMasks | None
    ) -> Tensor:
        if masks:
            is_edge = is_edge * masks.create_edge_mask(graph_name, vectors.shape[1])
        return build_cosine_adjacency(vectors, is_edge, self.settings.negative_cosines == "keep")


def _pair_all(is_node: Tensor) -> Tensor:
    return is_node[:, :, None] & is_node[:, None]
