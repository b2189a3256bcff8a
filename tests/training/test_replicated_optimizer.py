import copy

import pytest
import torch
from torch import nn

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.training.replicated_optimizer import ReplicatedOptimizer


@pytest.mark.parametrize("static_gradients", [False, True])
def test_step_equals_torch_adam_with_clipping(static_gradients):
    torch.manual_seed(0)
    actual = nn.Sequential(nn.Embedding(6, 4), nn.Linear(4, 3))
    expected, token_ids = copy.deepcopy(actual), torch.tensor([0, 2, 2, 5])
    modules = [(actual[0], 0.2), (actual[1], 0.02)]
    optimizer = ReplicatedOptimizer(Communicator(), modules, actual[0], static_gradients)
    adam = torch.optim.Adam([{"params": expected[0].parameters(), "lr": 0.1}], lr=0.01)
    adam.add_param_group({"params": expected[1].parameters()})
    for loss_scale in (100, 0.01, 3):
        for model in (actual, expected):
            (loss_scale * model(token_ids).square().mean()).backward()
        optimizer.step(learning_rate_scale=0.5, table_rows=token_ids.numpy())
        nn.utils.clip_grad_norm_(expected.parameters(), 1)
        adam.step()
        adam.zero_grad()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
