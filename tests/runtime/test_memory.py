import ctypes
from types import SimpleNamespace

import pytest

from dist_textgraph.runtime import gpu_probe, memory

FAKE_PROBE = """
import os
indices = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2").split(",")
print(*([40, 80, 16][int(index)] for index in indices if index))
"""


def test_host_memory_respects_the_cgroup_limit(monkeypatch, tmp_path):
    limit_file = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "CGROUP_MEMORY_LIMIT", limit_file)
    limit_file.write_text("max\n")
    assert memory.get_host_memory() > 4096
    limit_file.write_text("4096\n")
    assert memory.get_host_memory() == 4096


@pytest.mark.parametrize(
    ("visible_devices", "expected"), [(None, 16), ("0,1", 40), ("1", 80), ("", None)]
)
def test_gpu_probe_sees_only_the_given_devices(monkeypatch, tmp_path, visible_devices, expected):
    script = tmp_path / "probe.py"
    script.write_text(FAKE_PROBE)
    monkeypatch.setattr(gpu_probe, "__file__", str(script))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # as in an actor that reserves no GPU
    assert memory.probe_gpu_memory(visible_devices) == expected


def test_gpu_probe_script_runs_without_a_gpu():
    assert memory.probe_gpu_memory("") is None


@pytest.mark.parametrize(("init_status", "expected"), [(0, [2**35, 2**36]), (100, [])])
def test_gpu_probe_queries_the_driver(monkeypatch, init_status, expected):
    def set_output(pointer, value):
        pointer.contents.value = value
        return 0

    driver = SimpleNamespace(
        cuInit=lambda flags: init_status,
        cuDeviceGetCount=lambda pointer: set_output(pointer, 2),
        cuDeviceGet=set_output,
        cuDeviceTotalMem_v2=lambda pointer, device: set_output(pointer, 2 ** (35 + device.value)),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    assert gpu_probe.query_gpu_memory() == expected
