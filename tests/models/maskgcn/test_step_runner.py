import numpy as np
import pytest
import torch

from dist_textgraph.config.train import TrainSettings
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.models.maskgcn.step_runner import MaskGCNStepRunner, round_up_length
from dist_textgraph.training.objective import SingleLabelObjective
from tests.support.maskgcn import ENCODED_SENTENCES, create_network

ROWS = ENCODED_SENTENCES.append_column("node", np.arange(4))
ROWS = ROWS.append_column("target", np.arange(4) % 3)
BATCHES = [[0, 3], [1, 2], [3], [3, 0], [2, 1], [0, 3]]
CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")],
)


def create_runner(device, is_captured, alignment="spans"):
    return MaskGCNStepRunner(
        create_network(masked_graphs=0.7, alignment=alignment).to(device),
        SingleLabelObjective(),
        Communicator(device=device),
        TrainSettings(learning_rate=0.01),
        table_learning_rate=0.05,
        batch_size=2,
        is_captured=is_captured,
    )


def train_on_batches(runner):
    """Return each step's loss. A captured result is only valid until the next step."""
    steps = enumerate(map(ROWS.take, BATCHES))
    return torch.stack([runner.train_step(rows, step, len(rows)).clone() for step, rows in steps])


def test_lengths_round_up_to_few_values():
    lengths = np.arange(1, 129)
    rounded = np.array([round_up_length(length) for length in lengths.tolist()])
    assert sorted(set(rounded)) == [*range(4, 33, 4), 40, 48, 56, 64, 80, 96, 112, 128]
    assert (lengths <= rounded).all()
    assert (np.diff(rounded) >= 0).all()


@pytest.mark.parametrize("alignment", ["spans", "padding"])
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_captured_steps_match_eager_cpu_steps(device, alignment):
    actual = train_on_batches(create_runner(device, True, alignment)).cpu()
    expected = train_on_batches(create_runner("cpu", False, alignment))
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 if device == "cpu" else 1e-2)


@pytest.mark.parametrize("device", [CUDA])
def test_captured_steps_never_synchronize(device):
    runner = create_runner(device, is_captured=True)
    train_on_batches(runner)
    assert len(runner.captured_pass.captures) == 2
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = train_on_batches(runner)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.isfinite().all()
