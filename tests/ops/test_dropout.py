import pytest
import torch

from dist_textgraph.ops.dropout import create_dropout_mask
from dist_textgraph.ops.projection import project_activations


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("key", [2**32 - 1, torch.tensor(2**32 - 1)], ids=["int", "tensor"])
def test_mask_equals_projection_mask_for_either_key_type(key):
    nodes, inputs = torch.tensor([5, 2_000_000_000, 0]), (torch.ones(3, 20), torch.eye(20))
    expected = project_activations(*inputs, nodes, 0.5, key=2**32 - 1)
    assert torch.equal(create_dropout_mask(key, nodes, 20, 0.5, scale=2), expected)
    assert torch.equal(project_activations(*inputs, nodes, 0.5, key), expected)
