import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import torch
import torch.distributed as dist

from dist_textgraph.distributed import process_group
from dist_textgraph.distributed.process_group import (
    ProcessGroupSpec,
    create_store_listener,
    join_process_group,
    select_network_interface,
)
from dist_textgraph.errors import JobError
from tests.support.spawned_workers import LOOPBACK

INTERFACE_VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    variables = {}
    monkeypatch.setattr(process_group, "os", SimpleNamespace(environ=variables))
    return variables


@pytest.fixture
def unblock_event():
    """Releases the start-up threads that a test leaves blocked."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def init_process_group(monkeypatch):
    """A process can have only one default group, so ranks that are threads use a mock."""
    monkeypatch.setattr(dist, "init_process_group", Mock())
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    return dist.init_process_group


def join_ranks(ranks, world_size, device="cpu"):
    """Join in one thread for each of `ranks`, and return what each raised, or None."""
    listener = create_store_listener(LOOPBACK)
    spec = ProcessGroupSpec([LOOPBACK] * world_size, listener.getsockname()[1], timeout_seconds=2)

    def join_rank(rank):
        rank_device = device if device == "cpu" else f"{device}:{rank}"
        join_process_group(spec, rank, rank_device, None if rank else listener)

    with ThreadPoolExecutor(len(ranks)) as pool:
        return [future.exception() for future in [pool.submit(join_rank, rank) for rank in ranks]]


def test_timeout_names_the_ranks_that_never_arrive():
    (error,) = join_ranks([0], world_size=3)
    assert isinstance(error, JobError)
    assert "rank 1 on 127.0.0.1, rank 2 on 127.0.0.1 did not reach the store at" in str(error)
    assert "within 2 s" in str(error)


def test_timeout_applies_if_the_store_does_not_respond(monkeypatch, unblock_event):
    monkeypatch.setattr(process_group, "TCPStore", lambda *_, **__: unblock_event.wait())
    with pytest.raises(JobError, match=r"^rank 1 on 127.0.0.1 did not reach the store"):
        join_process_group(ProcessGroupSpec([LOOPBACK] * 2, 1, 0.1), 1, "cpu", None)


def test_timeout_names_the_rank_that_hangs_in_nccl(monkeypatch, init_process_group, unblock_event):
    monkeypatch.setattr(
        process_group, "_connect_nccl", lambda device: device == "cuda:1" and unblock_event.wait()
    )
    for error in join_ranks([0, 1], world_size=2, device="cuda"):
        assert str(error).startswith("rank 1 on 127.0.0.1 did not connect with NCCL within 2 s")
    assert {call.args for call in init_process_group.call_args_list} == {("cpu:gloo,cuda:nccl",)}


def test_connection_failure_names_the_rank(init_process_group):
    init_process_group.side_effect = RuntimeError("no such interface")
    (error,) = join_ranks([0], world_size=1)
    assert isinstance(error, dist.DistNetworkError)
    assert str(error) == "rank 0 on 127.0.0.1 failed to connect with Gloo: no such interface"


@pytest.mark.parametrize(
    ("address", "preset", "expected"),
    [
        ("10.0.0.2", {}, ("eth1", "=eth1")),
        ("10.0.0.2", {"NCCL_SOCKET_IFNAME": "ib"}, ("eth1", "ib")),
        (LOOPBACK, dict.fromkeys(INTERFACE_VARIABLES, "ib0"), ("lo", "=lo")),
        ("10.0.0.3", {}, (None, None)),
    ],
)
def test_interface_is_selected_by_address(monkeypatch, environment, address, preset, expected):
    addresses = {"lo": LOOPBACK, "eth0": "10.0.0.1", "eth1": "10.0.0.2"}
    interfaces = {name: [SimpleNamespace(address=value)] for name, value in addresses.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    environment.update(preset)
    select_network_interface(address)
    assert tuple(map(environment.get, INTERFACE_VARIABLES)) == expected
