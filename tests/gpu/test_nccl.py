"""Two ranks, with the product's process group: on NCCL, and on Gloo in the ordinary test run."""

import os
import time
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from dist_textgraph.distributed import communicator as communicator_module
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.pipeline import train
from dist_textgraph.runtime.memory import probe_gpu_memory
from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    TEXTGCN_OVERRIDES,
    generate_labeled_tickets,
    read_history,
    read_predictions,
    train_test_model,
    write_parquet,
)
from tests.support.replicas import check_static_gradients
from tests.support.spawned_workers import spawn_workers

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
STRAGGLER_DELAY_SECONDS = 0.5


@pytest.fixture(
    scope="module", params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_cuda])]
)
def executor(request):
    devices = ["cpu"] * 2
    if request.param == "cuda":
        devices = [f"cuda:{rank % torch.cuda.device_count()}" for rank in range(2)]
    shares_gpu = devices == ["cuda:0"] * 2
    with spawn_workers(devices) as executor:
        if shares_gpu:  # NCCL allows two ranks on one GPU only if their host ids differ
            executor.call_on_ranks(os.putenv, [("NCCL_HOSTID", f"host-{rank}") for rank in (0, 1)])
        try:
            executor.join_process_group()
        except dist.DistNetworkError as error:
            if shares_gpu and "failed to connect with NCCL" in str(error):
                pytest.skip(f"NCCL refuses two ranks on one GPU: {error}")
            raise
        yield executor


def create_communicator(worker):
    return Communicator(worker.rank, worker.world_size, worker.device)


def check_tensor_collectives(worker):
    communicator, rank = create_communicator(worker), worker.rank
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(2, 2, 5, 3, generator=generator).to(worker.device)  # by rank, then shard

    assert_close(communicator.all_reduce(inputs[rank].clone()), inputs.sum(0))
    pending = [communicator.start_all_reduce(shard.clone()) for shard in inputs[rank]]
    assert_close(torch.stack([reduction.wait() for reduction in pending]), inputs.sum(0))

    shards = communicator.all_gather(inputs[rank].clone())
    assert_close(shards, torch.stack([inputs[0, 0], inputs[1, 1]]), atol=0, rtol=0)

    for row_count in (5, 4, 0):
        out = inputs.new_empty(row_count, 3)
        assert communicator.reduce_scatter(inputs[rank], out) is out
        assert_close(out, inputs.sum(0)[rank, :row_count], atol=0, rtol=0)

    counts = np.array([[2, 3], [0, 5]])  # by sender, then receiver
    received = communicator.all_to_all(
        inputs[rank, 0], counts[rank].tolist(), counts[:, rank].tolist()
    )
    expected = [inputs[sender, 0].split(counts[sender].tolist())[rank] for sender in (0, 1)]
    assert_close(received, torch.cat(expected), atol=0, rtol=0)


def check_native_collectives(worker):
    """Gloo also implements the collectives that are otherwise used only with NCCL."""
    with patch.object(communicator_module, "_uses_nccl", return_value=True):
        check_tensor_collectives(worker)


@pytest.mark.parametrize("check", [check_tensor_collectives, check_native_collectives])
def test_tensor_collectives_match_local_computation(executor, check):
    executor.run_on_all_workers(check)


def test_overlapped_all_reduce_matches_one_worker(executor):
    executor.run_on_all_workers(check_static_gradients)


def check_control_collectives(worker):
    # Any data on the "meta" device would fail, as it has no storage and no back end.
    communicator, rank = Communicator(worker.rank, worker.world_size), worker.rank
    object.__setattr__(communicator, "device", "meta")

    communicator.barrier()
    assert communicator.all_reduce_counts([rank, 3]).tolist() == [1, 6]
    assert communicator.all_reduce_counts(rank == 1)
    assert communicator.all_gather_counts([rank, 3]).tolist() == [[0, 3], [1, 3]]
    rows = pa.record_batch({"text": pa.array([f"{rank}a", f"{rank}b"])})
    assert communicator.all_gather_rows(rows)["text"].to_pylist() == ["0a", "0b", "1a", "1b"]
    received = communicator.all_to_all_rows([rows[:0], rows[1:]])
    expected = [["0b"], ["1b"]] if rank else [[], []]
    assert [batch["text"].to_pylist() for batch in received] == expected


def test_control_collectives_do_not_use_the_device(executor):
    executor.run_on_all_workers(check_control_collectives)


def check_straggler_timing(worker):
    communicator = create_communicator(worker)
    tensor = torch.ones(1, device=worker.device)
    communicator.all_reduce(tensor).item()
    communicator.timer.reset()
    time.sleep(STRAGGLER_DELAY_SECONDS * worker.rank)
    communicator.all_reduce(tensor).item()
    worker.emit(communicator.timer.collect_seconds())


def test_waiting_for_a_straggler_counts_as_synchronization(executor):
    phase_seconds = []
    executor.run_on_all_workers(check_straggler_timing, phase_seconds.append)
    waiting, straggler = phase_seconds
    threshold = STRAGGLER_DELAY_SECONDS / 2
    assert waiting["compute"] < threshold < waiting["synchronisation"]
    assert straggler["synchronisation"] < threshold < straggler["compute"]


@pytest.mark.parametrize(
    "overrides", [TEXTGCN_OVERRIDES, SMALL_MASKGCN_OVERRIDES], ids=["textgcn", "maskgcn"]
)
def test_training_matches_one_worker(executor, tmp_path, monkeypatch, overrides):
    data = write_parquet(tmp_path / "data.parquet", generate_labeled_tickets(150))
    device = torch.device(executor.device).type
    overrides = overrides | {"train.epochs": 4, "execution.device": device}
    train_with = partial(train_test_model, data, overrides=overrides)
    train_with(tmp_path / "one")
    monkeypatch.setattr(train, "start_executor", lambda *_: nullcontext(executor))
    train_with(tmp_path / "two")

    tolerance = 1e-3 if device == "cpu" else 2e-2  # a GPU uses 16-bit operands
    runs = tmp_path / "two", tmp_path / "one"
    losses = [[(e["train_loss"], e["val_loss"]) for e in read_history(run)] for run in runs]
    np.testing.assert_allclose(*losses, atol=tolerance)
    probabilities = [read_predictions(run)["prob_login"] for run in runs]
    np.testing.assert_allclose(*probabilities, atol=tolerance)


@pytest.mark.gpu
@needs_cuda
def test_gpu_probe_agrees_with_torch():
    sizes = [torch.cuda.mem_get_info(index)[1] for index in range(torch.cuda.device_count())]
    assert probe_gpu_memory(os.environ.get("CUDA_VISIBLE_DEVICES")) == min(sizes)
    assert probe_gpu_memory("") is None
