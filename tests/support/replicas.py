"""A check of captured, data-parallel steps that runs on Gloo and on NCCL."""

import copy
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.runtime.cuda_graphs import CapturedFunction
from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.training import gradient_buffers
from dist_textgraph.training.replicated_optimizer import ReplicatedOptimizer


def check_static_gradients(worker):
    """Compare two workers, with zero to two passes each a step, against one eager worker."""
    torch.manual_seed(0)
    device, layers = worker.device, [nn.Linear(33, 33) for _ in range(4)]
    actual = nn.Sequential(nn.Embedding(50, 33), *layers).to(device)
    actual.unused = nn.Parameter(torch.ones(2000, device=device))
    expected = copy.deepcopy(actual)
    if device != "cpu":  # an all-reduce that starts too early then misses gradients
        layers[1].weight.register_hook(lambda _: torch.cuda._sleep(20_000_000))

    def backpropagate(token_ids, model=actual):
        loss = model(token_ids).sin().sum()
        loss.backward()
        return loss.detach()

    communicator = Communicator(worker.rank, worker.world_size, device)
    with patch.object(gradient_buffers, "BUCKET_BYTES", 4000):
        optimizer = ReplicatedOptimizer(communicator, [(actual, 0.01)], actual[0], True)
    reference = ReplicatedOptimizer(Communicator(device=device), [(expected, 0.01)], expected[0])
    captured_pass, rng = CapturedFunction(backpropagate, device), np.random.default_rng(0)
    for pass_counts in [(0, 1), (1, 1), (2, 0), (1, 2), (1, 1)]:
        passes_by_rank = [rng.integers(50, size=(count, 6)) for count in pass_counts]
        for token_ids in np.concatenate(passes_by_rank):
            backpropagate(copy_to_device(token_ids, device), expected)
        reference.step()
        for token_ids in passes_by_rank[worker.rank]:
            captured_pass(copy_to_device(token_ids, device))
        optimizer.step(table_rows=passes_by_rank[worker.rank].ravel())
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=1e-4, rtol=1e-4)
