"""`Job`: a training run on the cluster, into which faults are injected."""

import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from dist_textgraph.storage.path import StoragePath
from tools.benchmarks.processes import format_set_flags
from tools.faults.cluster import find_actor_processes, simulate_host_loss

TIMEOUT_SECONDS, MAX_JITTER_SECONDS = 400, 0.05
ACTOR_CLASSES_BY_TARGET = {
    "build actor": "PoolActor",
    "refresh actor": "PoolActor",
    "trainer": "RayTrainWorker",
    "graph server": "GraphServer",
    "controller": "TrainController",
}


class Job:
    """Starts on two workers. A failed check exits the program with the driver's log."""

    def __init__(self, run_directory: Path, overrides: dict[str, object]) -> None:
        self.run_directory, self.overrides = run_directory, overrides
        self.log_path = run_directory.with_suffix(".log")
        self.world_size, self.restart_count = 2, 0
        self._start_driver()

    def wait_for_completion(self) -> None:
        status = self.driver.wait(TIMEOUT_SECONDS)
        self._assert_condition(status == 0, f"the driver exited with status {status}")

    def inject_fault(self, fault: str, rng: random.Random, max_checkpoint_count: int) -> None:
        """Inject `fault` after at most `max_checkpoint_count` checkpoints, and await recovery.

        `fault` is a key of `ACTOR_CLASSES_BY_TARGET`, `host`, `driver` or `SIGTERM`. The last two
        accept the suffix ` to N`, which restarts the driver with N workers.
        """
        target, _, world_size = fault.partition(" to ")
        if target != "build actor":
            self._wait_for_checkpoints(rng.randint(1, max_checkpoint_count))
        if target in ACTOR_CLASSES_BY_TARGET:
            self._wait_until(lambda: self._kill_actor(ACTOR_CLASSES_BY_TARGET[target], rng))
            if not target.endswith("actor"):  # a pool replaces its actors without a restart
                self._wait_until(self._has_restarted)
        elif target == "host":
            with simulate_host_loss():
                self._wait_until(self._has_restarted)
        else:
            time.sleep(rng.uniform(0, MAX_JITTER_SECONDS))
            self._stop_driver(is_graceful=target == "SIGTERM")
            self.world_size = int(world_size or self.world_size)
            self._start_driver()

    def _start_driver(self) -> None:
        command = [sys.executable, "-m", "dist_textgraph.train", "--out", str(self.run_directory)]
        command += [f"--workers={self.world_size}", *format_set_flags(self.overrides)]
        with self.log_path.open("a") as log_file:
            self.driver = subprocess.Popen(command, stdout=log_file, stderr=log_file)

    def _stop_driver(self, is_graceful: bool) -> None:
        self.driver.send_signal(signal.SIGTERM if is_graceful else signal.SIGKILL)
        status = self.driver.wait(TIMEOUT_SECONDS)
        expected_status = 1 if is_graceful else -signal.SIGKILL
        self._assert_condition(
            status == expected_status,
            f"the driver exited with status {status}, expected {expected_status}",
        )
        if is_graceful:
            is_saved = "stopped at a checkpoint" in self.log_path.read_text().splitlines()[-1]
            self._assert_condition(is_saved, "the driver saved no checkpoint on SIGTERM")
        self._wait_until(lambda: not find_actor_processes("RayTrainWorker"), requires_driver=False)

    def _kill_actor(self, class_name: str, rng: random.Random) -> bool:
        """Kill a random actor of `class_name`, and return whether there was one."""
        self.restart_count = self._count_logged_restarts()
        if processes := find_actor_processes(class_name):
            time.sleep(rng.uniform(0, MAX_JITTER_SECONDS))
            with suppress(psutil.NoSuchProcess):
                rng.choice(processes).kill()
                return True
        return False

    def _wait_for_checkpoints(self, checkpoint_count: int) -> None:
        """Delays are in checkpoints, not seconds, so that a seed is independent of CPU speed."""
        directory = StoragePath.from_url(self.run_directory / "checkpoints")

        def get_latest_index() -> int:
            return max(directory.list_numeric_suffixes("checkpoint-"), default=0)

        expected_index = get_latest_index() + checkpoint_count
        self._wait_until(lambda: get_latest_index() >= expected_index)
        self.restart_count = self._count_logged_restarts()

    def _count_logged_restarts(self) -> int:
        return self.log_path.read_text().count("Restart ")

    def _has_restarted(self) -> bool:
        return self._count_logged_restarts() > self.restart_count

    def _wait_until(self, condition: Callable[[], bool], requires_driver: bool = True) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if requires_driver:
                status = self.driver.poll()
                self._assert_condition(status is None, f"the driver exited early with {status}")
            is_on_time = time.monotonic() < deadline
            self._assert_condition(is_on_time, f"timed out after {TIMEOUT_SECONDS} s")
            time.sleep(0.03)

    def _assert_condition(self, condition: bool, error_message: str) -> None:
        if not condition:
            self.driver.kill()
            sys.exit(f"{self.run_directory.name}: {error_message}\n{self.log_path.read_text()}")
