"""After any failure or signal, a job exits promptly, reports the cause and leaks nothing."""

import json
import os
import re
import signal
import sys
import time

import numpy as np
import pytest
import torch
import torch.distributed as dist

from dist_textgraph.cluster.dgl.graph_service import start_graph_service
from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.errors import JobError
from tests.support.served_graph import NODE_COUNT, create_row_loader

pytestmark = pytest.mark.cluster


def sample_forever(worker):
    offsets = [0, 40, NODE_COUNT]
    with start_graph_service(worker, offsets, create_row_loader(offsets)) as sampler:
        if worker.rank == 1:
            worker.emit({"host": worker.hosts[1].address, "pid": os.getpid()})
        while True:
            sampler.sample_neighbors(np.arange(NODE_COUNT), 4)
            dist.all_reduce(torch.ones(1))


def run_endless_job():
    try:
        with open_ray_executor(2, "cpu", None) as executor:
            executor.run_on_all_workers(
                sample_forever, lambda event: print(json.dumps(event), flush=True)
            )
    except JobError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted")


def start_job(hosts, **options):
    driver = hosts.start_function(run_endless_job, **options)
    line = driver.stdout.readline()
    assert line, driver.stderr.read()
    return driver, json.loads(line)


def test_error_names_a_killed_worker(hosts):
    with hosts.assert_no_leaks():
        driver, worker_info = start_job(hosts)
        hosts.run_command("kill", "-9", worker_info["pid"])
        assert f"worker 1 on {worker_info['host']} died" in driver.communicate(timeout=60)[1]


def test_error_names_a_killed_graph_server(hosts):
    with hosts.assert_no_leaks():
        driver, _ = start_job(hosts)
        listeners = hosts.run_command("ss", "-Hltnp", host=2).stdout
        hosts.run_command("kill", "-9", re.search(r'"ray::GraphServe",pid=(\d+)', listeners)[1])
        assert "the graph server on 10.88.0.2 died" in driver.communicate(timeout=60)[1]


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL], ids=lambda signum: signum.name)
def test_killing_the_driver_stops_the_workers(hosts, signum):
    with hosts.assert_no_leaks():
        driver, _ = start_job(hosts)
        os.killpg(driver.pid, signum)
        assert driver.communicate(timeout=60) == ("", "")


def test_sigint_during_worker_startup_leaks_nothing(hosts):
    with hosts.assert_no_leaks():
        driver = hosts.start_function(run_endless_job)
        while (
            driver.poll() is None and hosts.run_command("pgrep", "-f", "^ray::RayTrainW").returncode
        ):
            time.sleep(0.1)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.communicate(timeout=60) == ("", "interrupted\n")


def test_private_ray_uses_only_loopback_and_exits_on_sigint(hosts, tmp_path):
    """The host has a second interface and a running cluster, and no Ray variable is set."""
    home, trace_path = tmp_path / "home", tmp_path / "calls"
    home.mkdir()
    environment = hosts.no_ray_environment | {"HOME": str(home)}
    strace = [
        "strace",
        "-fqq",
        "--seccomp-bpf",
        "--trace=connect",
        "--signal=none",
        "-o",
        trace_path,
    ]

    def list_listeners():
        return {line.split()[3] for line in hosts.run_command("ss", "-Hltn").stdout.splitlines()}

    with hosts.assert_no_leaks():
        initial_listeners = list_listeners()
        driver, worker_info = start_job(hosts, env=environment, command_prefix=strace)
        assert worker_info["host"] == "127.0.0.1"
        assert {"127.0.0.1" in address for address in list_listeners() - initial_listeners} == {
            True
        }
        os.killpg(driver.pid, signal.SIGINT)
        # strace exits only after all traced processes have.
        assert driver.communicate(timeout=60) == ("", "interrupted\n")
    # torch's store asks the resolver for the name of its own address.
    connects = [line for line in trace_path.read_text().splitlines() if "htons(53)" not in line]
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(.+?)"', "".join(connects)))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not list(home.iterdir())
