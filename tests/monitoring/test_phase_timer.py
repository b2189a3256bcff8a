from types import SimpleNamespace

import pytest
import torch

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.monitoring.phase_timer import MAX_PENDING_INTERVAL_COUNT, PhaseTimer


class SimulatedStream:
    """Work that is enqueued on it completes later than the host's call. It cannot synchronize."""

    def __init__(self):
        self.host_time, self.idle_time, self.is_capturing = 0, 0, False

    def enqueue_work(self, seconds):
        self.idle_time = max(self.idle_time, self.host_time) + seconds

    def create_event(self, enable_timing):
        assert enable_timing
        assert not self.is_capturing
        timestamp = max(self.idle_time, self.host_time)

        def get_elapsed_time(end):
            assert end.query()
            return 1000 * (end.timestamp - timestamp)

        return SimpleNamespace(
            timestamp=timestamp,
            record=lambda stream: None,
            query=lambda: timestamp <= self.host_time,
            elapsed_time=get_elapsed_time,
        )


@pytest.fixture
def stream(monkeypatch):
    stream = SimulatedStream()
    monkeypatch.setattr(torch.cuda, "Event", stream.create_event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: stream.is_capturing)
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda tensor: stream.enqueue_work(5))
    return stream


def collect_nonzero_seconds(timer):
    return {phase: seconds for phase, seconds in timer.collect_seconds().items() if seconds}


def test_outermost_phase_applies(monkeypatch):
    monkeypatch.setattr("time.perf_counter", iter(range(100)).__next__)
    timer = PhaseTimer()
    with timer("checkpoint"), timer("synchronisation"):
        pass
    assert collect_nonzero_seconds(timer) == {"compute": 2, "checkpoint": 3}
    assert collect_nonzero_seconds(timer) == {"compute": 1}


def test_asynchronous_collective_counts_as_synchronization(stream):
    communicator = Communicator(0, 2, "cuda")
    stream.enqueue_work(1)
    communicator.all_reduce(torch.ones(1))
    assert collect_nonzero_seconds(communicator.timer) == {}
    stream.host_time = 8
    assert collect_nonzero_seconds(communicator.timer) == {"compute": 3, "synchronisation": 5}


def test_no_interval_is_lost_when_many_are_pending(stream):
    communicator = Communicator(0, 2, "cuda")
    for _ in range(MAX_PENDING_INTERVAL_COUNT):
        communicator.all_reduce(torch.ones(1))
    stream.host_time = stream.idle_time
    assert collect_nonzero_seconds(communicator.timer) == {"synchronisation": stream.host_time}


@pytest.mark.parametrize("world_size", [1, 2])
def test_no_event_is_recorded_during_graph_capture(stream, world_size):
    communicator = Communicator(0, world_size, "cuda")
    stream.is_capturing = True
    with communicator.timer("fetching"):
        communicator.all_reduce(torch.ones(1))


def test_reset_discards_unfinished_intervals(stream):
    communicator = Communicator(0, 2, "cuda")
    communicator.all_reduce(torch.ones(1))
    communicator.timer.reset()
    stream.host_time = 7
    assert collect_nonzero_seconds(communicator.timer) == {"compute": 2}
