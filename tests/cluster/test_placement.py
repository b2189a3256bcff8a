import pytest

from dist_textgraph.cluster.placement import Host, spread_over_hosts

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    ("worker_count", "capacities", "expected"),
    [(3, [4, 4], [2, 1]), (1, [1, 4], [0, 1]), (5, [1, 8, 0], [1, 4, 0]), (9, [1, 2], [1, 2])],
)
def test_workers_are_spread_evenly_within_capacity(worker_count, capacities, expected):
    hosts = [Host(f"10.0.0.{index}", str(index), 8, 0, 0) for index in range(len(capacities))]
    worker_hosts = spread_over_hosts(worker_count, dict(zip(hosts, capacities, strict=True)))
    assert [worker_hosts.count(host) for host in hosts] == expected
