import torch

from dist_textgraph.models.maskgcn.layers import build_cosine_adjacency


def test_adjacency_matches_worked_example():
    vectors, is_edge = torch.tensor([[[2.0, 0], [-1, 0], [0, 3]]]), torch.ones(1, 3, 3)
    expected, identity = torch.tensor([[[0.5, -0.5, 0], [-0.5, 0.5, 0], [0, 0, 1]]]), torch.eye(3)
    torch.testing.assert_close(build_cosine_adjacency(vectors, is_edge, True), expected)
    torch.testing.assert_close(build_cosine_adjacency(vectors, is_edge, False)[0], identity)
    torch.testing.assert_close(build_cosine_adjacency(vectors, 0 * is_edge, True)[0], identity)
