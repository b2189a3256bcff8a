"""Some cases of `tools.faults`, which compares each run with an uninterrupted one."""

import sys

import pytest

from tests.support.hosts import start_ray_hosts

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    "cases",
    [
        ["auto:build actor,trainer,SIGTERM", "auto:driver to 3"],
        ["poi-sampled:graph server,host"],
    ],
    ids=["exact", "sampled"],
)
def test_interrupted_runs_match_and_leak_nothing(cases):
    with start_ray_hosts(2) as hosts:  # a separate cluster, because a host is lost
        process = hosts.run_command(sys.executable, "-m", "tools.faults", *cases, timeout=900)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("| Nothing |") == len(cases)
