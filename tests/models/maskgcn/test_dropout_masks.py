import pytest
import torch

from dist_textgraph.config.model import ModelSettings
from tests.support.maskgcn import create_masks


@pytest.mark.parametrize(("graph_fraction", "edge_fraction"), [(0.1, 0.3), (0.4, 0.3), (0.3, 0.6)])
def test_edge_masks_have_requested_rates(kernels, graph_fraction, edge_fraction):
    settings = ModelSettings(masked_graphs=graph_fraction, masked_edges=edge_fraction)
    mask = create_masks(settings, 7, torch.arange(4000)).create_edge_mask("words", 16)
    assert mask.equal(mask.mT)
    removed_fractions = 1 - mask[:, ~torch.eye(16, dtype=torch.bool)].mean(dim=1)
    is_masked = removed_fractions > 0
    assert is_masked.float().mean() == pytest.approx(graph_fraction, abs=0.025)
    assert removed_fractions[is_masked].mean() == pytest.approx(edge_fraction, abs=0.01)
