import os
import signal
import time
from collections import Counter
from functools import partial

import numpy as np
import pytest
import ray

from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.errors import InputError, JobError
from dist_textgraph.storage.path import StoragePath

pytestmark = pytest.mark.cluster


def sleep_and_identify(seconds):
    time.sleep(seconds)
    return seconds, ray.util.get_node_ip_address(), os.getpid()


def count_calls(call_count, _):
    call_count += 1
    return os.getpid(), call_count.item()


def create_file(directory, item):
    """Item 0 is slow."""
    (directory / str(item)).write_bytes(b"")
    time.sleep(item == 0)


def raise_error(error):
    raise error


def check_map(directory):
    with open_ray_executor(3, "cpu", None) as executor:
        assert list(executor.map(sleep_and_identify, [])) == []
        delays = [0.5] + [0.001 * item for item in range(8)]
        seconds, addresses, pids = zip(*executor.map(sleep_and_identify, delays), strict=True)
        assert list(seconds) == delays
        assert len(set(addresses)) == 2
        assert pids.count(pids[0]) == 1, "idle actors run the remaining items"

        # Each actor gets one writable copy of the task, and the actors are reused.
        calls = list(executor.map(partial(count_calls, np.zeros(1)), range(30)))
        assert dict(calls) == Counter(pid for pid, _ in calls)
        assert set(dict(calls)) == set(pids)

        results = executor.map(partial(create_file, StoragePath.from_url(directory)), range(100))
        next(results)
        assert len(os.listdir(directory)) <= 12, "the number of pending items is bounded"
        results.close()

        for error in (InputError("bad row"), JobError("no disk")):
            with pytest.raises(type(error), match=f"^{error}$"):
                list(executor.map(raise_error, [error]))
        with pytest.raises(KeyError, match="in raise_error"):
            list(executor.map(raise_error, [KeyError("bug")]))
        with pytest.raises(JobError, match=r"^pool actor 0 on 10.88.0.1 died$"):
            list(executor.map(signal.raise_signal, [signal.SIGKILL]))


def test_map_keeps_order_balances_load_and_reports_errors(hosts, tmp_path):
    hosts.assert_runs_cleanly(check_map, str(tmp_path))
