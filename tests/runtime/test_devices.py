import logging
import warnings
from unittest.mock import Mock

import pytest
import torch

from dist_textgraph.errors import InputError
from dist_textgraph.runtime import devices
from dist_textgraph.runtime.devices import resolve_local_device

DRIVER_ERROR = "The NVIDIA driver on your system is too old (found version 12040)"


@pytest.fixture
def old_driver(monkeypatch):
    """torch's behavior if the driver is older than its CUDA version."""

    def is_available():
        warnings.warn(f"CUDA initialization: {DRIVER_ERROR}", stacklevel=1)
        return False

    error = RuntimeError(f"{DRIVER_ERROR}. Please update your GPU driver.\nMore details")
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=error))
    devices._warn_once.cache_clear()


@pytest.mark.filterwarnings("error")
def test_old_driver_is_reported_once_in_one_line(old_driver, caplog):
    assert resolve_local_device("auto") == resolve_local_device("auto") == "cpu"
    ((_, level, message),) = caplog.record_tuples
    assert level == logging.WARNING
    assert message.startswith("Using the CPU, because torch")
    assert DRIVER_ERROR in message
    assert "\n" not in message


def test_old_driver_is_an_error_if_cuda_is_requested(old_driver):
    with pytest.raises(InputError, match=r"the device is cuda, but .*driver .* is too old"):
        resolve_local_device("cuda")


def test_private_ray_gets_no_gpus_with_an_old_driver(old_driver, caplog):
    ray_executor = pytest.importorskip("dist_textgraph.cluster.ray_executor")
    assert ray_executor.count_local_gpus(2, "auto") == 0
    assert DRIVER_ERROR in caplog.text


def test_machine_without_gpus_uses_the_cpu_silently(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert (resolve_local_device("auto"), caplog.text) == ("cpu", "")
