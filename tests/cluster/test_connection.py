import socket

import pytest

from dist_textgraph.cluster.ray_executor import open_ray_executor
from dist_textgraph.errors import InputError

pytestmark = pytest.mark.cluster


def test_unreachable_cluster_is_rejected_immediately(monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{closed_port.getsockname()[1]}")
        with (
            pytest.raises(InputError, match=r"cannot join the Ray cluster at 127.0.0.1"),
            open_ray_executor(2, "cpu", None),
        ):
            pass
