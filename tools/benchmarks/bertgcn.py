"""DeGraph-Net's speed peer: BertGCN (Lin et al., 2021) in plain torch.

Documents are padded to 128 tokens, and each step runs the GCN over the whole graph. Unlike the
published code, it takes no steps over unlabeled rows and uses fused Adam.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, nll_loss
from transformers import AutoModel, AutoTokenizer

from dist_textgraph.graph.partition import GraphPartition

TOKEN_COUNT, HIDDEN_WIDTH, GRAPH_WEIGHT = 128, 200, 0.6


class BertGCN:
    """P = w * softmax(A relu(A X W0) W1) + (1 - w) * softmax(head(X)), with w = `GRAPH_WEIGHT`.

    A is the (nodes, nodes) normalized adjacency. X is (nodes, encoder width): zero for a word, and
    the encoder's first-token vector for a document.
    """

    def __init__(self, partition: GraphPartition, class_count: int, encoder_name: str) -> None:
        self.encoder = AutoModel.from_pretrained(encoder_name, dtype=torch.float32)
        self.inputs = AutoTokenizer.from_pretrained(encoder_name)(
            partition.documents.read_texts().to_pylist(),
            max_length=TOKEN_COUNT,
            padding="max_length",
            truncation=True,
            return_tensors="pt",
        )
        adjacency = partition.build_adjacency().sorted_indices()
        csr_arrays = map(torch.from_numpy, (adjacency.indptr, adjacency.indices, adjacency.data))
        self.adjacency = torch.sparse_csr_tensor(*csr_arrays)
        self.word_count = partition.graph.word_count
        width = self.encoder.config.hidden_size
        self.features = torch.zeros(adjacency.shape[0], width)
        self.head = nn.Linear(width, class_count)
        self.w0 = nn.Linear(width, HIDDEN_WIDTH, bias=False)
        self.w1 = nn.Linear(HIDDEN_WIDTH, class_count, bias=False)
        parameter_groups = [
            {"params": [*self.encoder.parameters(), *self.head.parameters()], "lr": 1e-5},
            {"params": [self.w0.weight, self.w1.weight], "lr": 1e-3},
        ]
        self.optimizer = torch.optim.Adam(parameter_groups, fused=True)

    @torch.no_grad()
    def refresh_features(self, rows: Tensor) -> None:
        self.encoder.eval()
        self.features[self.word_count + rows] = self._embed_rows(rows)

    def train_step(self, rows: Tensor, targets: Tensor) -> None:
        self.encoder.train()
        embeddings, node_ids = self._embed_rows(rows), self.word_count + rows
        self.features[node_ids] = embeddings
        hidden = dropout(_SymmetricMatmul.apply(self.adjacency, self.w0(self.features)).relu())
        graph_logits = _SymmetricMatmul.apply(self.adjacency, self.w1(hidden))[node_ids]
        probabilities = torch.lerp(
            self.head(embeddings).softmax(1), graph_logits.softmax(1), GRAPH_WEIGHT
        )
        self.optimizer.zero_grad()
        nll_loss(probabilities.log(), targets).backward()
        self.optimizer.step()
        self.features.detach_()

    def _embed_rows(self, rows: Tensor) -> Tensor:
        inputs = {name: values[rows] for name, values in self.inputs.items()}
        return self.encoder(**inputs).last_hidden_state[:, 0]


class _SymmetricMatmul(torch.autograd.Function):
    """A @ X for a symmetric A. torch's backward pass would transpose A at every step."""

    @staticmethod
    def forward(ctx, adjacency: Tensor, states: Tensor) -> Tensor:
        ctx.adjacency = adjacency
        return adjacency @ states

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.adjacency @ gradient
