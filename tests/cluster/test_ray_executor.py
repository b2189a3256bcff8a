"""Each test runs a driver on the first of two hosts. The assertions run in it and its workers."""

import logging
import os
import sys
import tempfile
import time
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path

import pytest
import ray
import torch
import torch.distributed as dist

from dist_textgraph.cluster import ray_executor
from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.distributed.auxiliary_workers import AuxiliaryWorkerSpec
from dist_textgraph.errors import InputError, JobError
from dist_textgraph.storage.path import StoragePath
from tests.support.s3 import start_s3_server

pytestmark = pytest.mark.cluster


def capture_log_records():
    handler = BufferingHandler(capacity=1000)
    logging.getLogger("dist_textgraph").addHandler(handler)
    return handler.buffer


def get_assigned_gpus(_=None):
    return ray.util.get_node_ip_address(), *ray.get_gpu_ids()


def report_worker_state(acknowledgement_path, worker):
    assert (worker.rank, worker.world_size) == (dist.get_rank(), dist.get_world_size())
    assert worker.thread_count == torch.get_num_threads() == 3
    assert os.environ["NCCL_DEBUG"] == "WARN"
    assert os.environ["NCCL_SOCKET_IFNAME"] == f"={os.environ['GLOO_SOCKET_IFNAME']}" != "=lo"
    worker.emit(("gpus", worker.rank, *get_assigned_gpus()))
    for step in range(20):
        worker.emit(("step", worker.rank, step))
    while not Path(acknowledgement_path).exists():  # events arrive while the job runs
        time.sleep(0.05)
    total = torch.tensor(worker.rank + 1)
    dist.all_reduce(total)
    return worker.rank, total


def check_run_on_all_workers(acknowledgement_path):
    events, log_records = [], capture_log_records()

    def on_event(event):
        events.append(event)
        Path(acknowledgement_path).touch()

    with open_ray_executor(4, "auto", thread_count=3) as executor:
        assert executor.host_memory_per_worker > 2**28
        job = partial(report_worker_state, acknowledgement_path)
        assert executor.run_on_all_workers(job, on_event) == (0, 10)
        assert list(executor.map(abs, [-1])) == [1]
    for rank in range(4):
        assert [event[2] for event in events if event[:2] == ("step", rank)] == list(range(20))
    _, _, addresses, gpu_ids = zip(*sorted(e for e in events if e[0] == "gpus"), strict=True)
    assert addresses[0] == addresses[1] != addresses[2] == addresses[3]
    assert list(map(int, gpu_ids)) == [0, 1, 0, 1]
    # The hosts declare GPUs that do not exist.
    (record,) = log_records
    assert record.getMessage().startswith("Using the CPU, because in worker 0 on 10.88.0.")


def test_workers_get_gpus_and_nccl_variables_and_their_events_are_relayed(hosts, tmp_path):
    hosts.assert_runs_cleanly(
        check_run_on_all_workers, str(tmp_path / "acknowledged"), env={"NCCL_DEBUG": "WARN"}
    )


def fail_on_last_rank(error, worker):
    if worker.rank == worker.world_size - 1:
        raise error
    dist.barrier()


def check_worker_errors():
    with open_ray_executor(2, "cpu", None) as executor:
        with pytest.raises(InputError, match=r"^bad label$"):
            executor.run_on_all_workers(partial(fail_on_last_rank, InputError("bad label")), print)
        with pytest.raises(KeyError, match=r"(?s)worker 1 on 10.88.*in fail_on_last_rank"):
            executor.run_on_all_workers(partial(fail_on_last_rank, KeyError("bug")), print)
    with (
        open_ray_executor(1, "cuda", None) as executor,
        pytest.raises(InputError, match=r"^the device is cuda, but in worker 0 on 10.88"),
    ):
        executor.run_on_all_workers(print, print)


def test_worker_error_reaches_the_driver_while_other_workers_wait(hosts):
    hosts.assert_runs_cleanly(check_worker_errors)


def assert_rejected(message, worker_count=2, device="cpu", **options):
    with (
        pytest.raises(InputError, match=message),
        open_ray_executor(worker_count, device, None, **options),
    ):
        pass


def check_preflight_errors(shared_url):
    ray_executor.CLUSTER_TIMEOUT_SECONDS = 1
    assert_rejected("9 workers need one CPU each.*4 of 4 CPUs on 10.88.0.1; 4 of 4", 9)
    assert_rejected("5 workers need one CPU and one GPU each.*2 of 2 GPUs on 10.88.0.2", 5, "cuda")
    with tempfile.TemporaryDirectory() as local_url:
        directory, message = (
            StoragePath.from_url(local_url),
            f"10.88.0.2 does not share {local_url}",
        )
        assert_rejected(message, input_paths=[directory])
        assert_rejected(f"{message}/a/run", output_directories=[directory / "a/run"])
        assert not os.listdir(local_url)
    unwritable_directory = StoragePath.from_url(__file__) / "run"
    assert_rejected("the driver cannot write", output_directories=[unwritable_directory])
    with open_ray_executor(
        2,
        "cpu",
        None,
        input_paths=[StoragePath.from_url("tests/*")],
        output_directories=[StoragePath.from_url(shared_url)],
    ):
        assert not os.listdir(shared_url)


def test_missing_resources_and_unshared_storage_are_rejected(hosts, tmp_path):
    hosts.assert_runs_cleanly(check_preflight_errors, str(tmp_path))


def use_auxiliary_workers(worker):
    worker.emit(get_assigned_gpus())
    if worker.rank == 0:
        with worker.open_auxiliary_workers() as pool:
            for assigned_gpus in pool.map(get_assigned_gpus, [0, 1]):
                worker.emit(assigned_gpus)
            with pytest.raises(JobError, match=r"auxiliary worker \d on .* died"):
                list(pool.map(os._exit, [1]))


def check_auxiliary_workers():
    def open_executor(worker_count, **spec):
        auxiliary_workers = AuxiliaryWorkerSpec(**spec)
        return open_ray_executor(worker_count, "auto", 1, auxiliary_workers=auxiliary_workers)

    capture_log_records()
    assigned_gpus = []
    with open_executor(2, max_count=2) as executor:
        executor.run_on_all_workers(use_auxiliary_workers, assigned_gpus.append)
    assert len(set(assigned_gpus)) == 4
    assert set(map(len, assigned_gpus)) == {2}

    with open_executor(3, min_count=2, max_count=2, device="cpu") as executor:
        assert (executor.placement.uses_gpus, executor.auxiliary_pool.device) == (True, "cpu")
    with open_executor(3, max_count=3) as executor:
        assert not executor.auxiliary_pool.hosts
    ray_executor.CLUSTER_TIMEOUT_SECONDS = 1
    assert_rejected(
        r"2 further auxiliary worker\(s\) need one CPU and one GPU each",
        3,
        "auto",
        auxiliary_workers=AuxiliaryWorkerSpec(min_count=2, max_count=2),
    )


def test_auxiliary_workers_get_separate_gpus_and_limited_replacements(hosts):
    hosts.assert_runs_cleanly(check_auxiliary_workers)


def check_s3_access(url):
    directory = StoragePath.from_url(url) / "run"
    with open_ray_executor(2, "cpu", None, output_directories=[directory]) as executor:
        list(executor.map(lambda name: (directory / name).write_bytes(b""), ["0", "1"]))
        assert executor.run_on_all_workers(lambda _: directory.list_directory(), print) == [
            "0",
            "1",
        ]


def test_submitted_job_passes_storage_credentials_to_workers(hosts):
    with start_s3_server(hosts) as s3, hosts.assert_no_leaks():
        variables = [f"{name}={value}" for name, value in s3.environment.items()]
        code = f"import tests.cluster.test_ray_executor as t; t.check_s3_access({s3.url!r})"
        job = hosts.submit_job("env", *variables, sys.executable, "-c", code)
        assert job.returncode == 0, job.stdout
