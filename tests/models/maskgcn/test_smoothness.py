import pytest
import torch
from scipy.spatial.distance import pdist

from dist_textgraph.models.maskgcn.smoothness import compute_mean_distances


def test_mad_matches_scipy_cosine_distances():
    states = torch.randn(3, 5, 4, generator=torch.Generator().manual_seed(0))
    is_node = torch.arange(5) < torch.tensor([5, 1, 3])[:, None]
    expected = [pdist(states[0], "cosine").mean(), pdist(states[2, :3], "cosine").mean()]
    assert compute_mean_distances(states, is_node).tolist() == pytest.approx(expected, abs=1e-6)
