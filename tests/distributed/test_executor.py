import time

import pytest

from dist_textgraph.distributed.executor import LocalExecutor
from dist_textgraph.runtime.cancellation import raise_if_cancelled


def test_error_cancels_running_tasks():
    steps = []

    def run_task(should_fail):
        for step in range(1000):
            time.sleep(0.01)
            raise_if_cancelled()
            steps.append(step)
            if should_fail:
                raise ValueError("first")

    with pytest.raises(ValueError, match="first"):
        list(LocalExecutor("cpu", 2, 0).map(run_task, [True, False]))
    assert len(steps) < 1000


def test_memory_per_worker_is_that_of_the_device():
    assert LocalExecutor("cpu", 1, 8).memory_per_worker == 8
    assert LocalExecutor("cuda", 1, 8, gpu_memory_per_worker=80).memory_per_worker == 80
