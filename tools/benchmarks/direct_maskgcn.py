"""MaskGCN's speed peer and test oracle: plain torch, with every document padded to one length.

It has the same parameters and arithmetic, and uses torch's dropout and bidirectional LSTM.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize, one_hot

from dist_textgraph.config.model import ModelSettings
from dist_textgraph.models.maskgcn.sentence_batch import SentenceBatch


class DirectBlock(nn.Module):
    """H' = H + relu(A H Wc), then LayerNorm(H' + softmax(H' Wq H'^T / sqrt(width)) H' Wv).

    H is (documents, length, width). A is (documents, length, length): the symmetrically normalized
    positive cosines of `vectors` on `edge_mask`, with self-loops.
    """

    def __init__(self, settings: ModelSettings, width: int) -> None:
        super().__init__()
        self.settings = settings
        self.convolution, self.queries, self.values = (nn.Linear(width, width) for _ in range(3))
        self.norm = nn.LayerNorm(width)

    def forward(
        self, states: Tensor, vectors: Tensor, edge_mask: Tensor, is_token: Tensor
    ) -> Tensor:
        settings, (document_count, length, width) = self.settings, states.shape
        if self.training:
            dropped_edges = (
                torch.rand(document_count, length, length, device=states.device)
                < settings.masked_edges
            ).triu()
            is_masked_graph = (
                torch.rand(document_count, 1, 1, device=states.device) < settings.masked_graphs
            )
            edge_mask = edge_mask & ~((dropped_edges | dropped_edges.mT) & is_masked_graph)
        unit_vectors, identity = normalize(vectors, dim=2), torch.eye(length, device=states.device)
        weights = torch.where(
            edge_mask & (identity == 0), (unit_vectors @ unit_vectors.mT).relu(), identity
        )
        degrees = weights.sum(dim=2)
        adjacency = weights / (degrees[:, :, None] * degrees[:, None]).sqrt()
        convolved = self.convolution(adjacency @ states).relu()
        states = states + dropout(convolved, settings.dropout, self.training)
        scores = self.queries(states) @ states.mT / width**0.5
        attended = scores.masked_fill(~is_token[:, None], -torch.inf).softmax(dim=2) @ states
        return self.norm(states + dropout(self.values(attended), settings.dropout, self.training))


class DirectMaskGCN(nn.Module):
    """Character, word and arc blocks, a BiLSTM and max pooling, to (documents, classes) logits."""

    def __init__(self, settings: ModelSettings, table: Tensor, class_count: int) -> None:
        super().__init__()
        self.table = nn.Embedding.from_pretrained(table.clone(), freeze=False, padding_idx=0)
        self.blocks = nn.ModuleDict(
            {
                name: DirectBlock(settings, table.shape[1])
                for name in ("characters", "words", "arcs")
            }
        )
        self.lstm = nn.LSTM(table.shape[1], settings.hidden, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * settings.hidden, class_count)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, batch: SentenceBatch) -> Tensor:
        characters = self.table(batch.characters)
        is_character, is_word = batch.is_character, batch.is_word
        all_pairs = is_character[:, None] & is_character[:, :, None]
        states = self.blocks["characters"](
            self.dropout(characters), characters, all_pairs, is_character
        )

        spans = one_hot(batch.spans, batch.words.shape[1]).mT * is_character[:, None]
        spans = normalize(spans.float(), p=1, dim=2)
        words = torch.where(batch.words[..., None] > 0, self.table(batch.words), spans @ characters)
        states = spans @ states + self.dropout(words)
        all_pairs = is_word[:, None] & is_word[:, :, None]
        states = self.blocks["words"](states, words, all_pairs, is_word)
        arcs = one_hot(batch.heads, words.shape[1]).bool() & is_word[..., None]
        states = self.blocks["arcs"](states, words, arcs | arcs.mT, is_word)

        outputs = self.lstm(states)[0].masked_fill(~is_word[..., None], -torch.inf)
        return self.head(self.dropout(outputs.amax(dim=1)))
