import logging
import os

import pytest
import torch
from hypothesis import settings

from dist_textgraph.cli import main
from dist_textgraph.kernels.reference.backend import ReferenceBackend
from dist_textgraph.kernels.selection import BACKENDS
from tests.support.corpora import generate_labeled_tickets, write_parquet
from tests.support.hosts import start_ray_hosts
from tests.support.inference import train_inference_run

os.environ["HF_HUB_OFFLINE"] = "1"  # before transformers is imported: tests download nothing
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported: its kernels run on the CPU

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture
def tickets(tmp_path):
    return write_parquet(tmp_path / "tickets.parquet", generate_labeled_tickets(300))


@pytest.fixture(scope="session")
def deberta(tmp_path_factory):
    from tests.support.encoders import save_tiny_deberta

    return save_tiny_deberta(tmp_path_factory.mktemp("deberta"))


@pytest.fixture(scope="session")
def hosts():
    """A Ray cluster of two hosts, which declare GPUs that do not exist."""
    with start_ray_hosts(2, cpu_count=4, gpu_count=2) as cluster:
        yield cluster


@pytest.fixture
def cli(capsys):
    """Run the command in this process: (exit status, stdout, stderr)."""
    log = logging.getLogger("dist_textgraph")

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    yield run
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def reference_kernels(monkeypatch):
    """Use the reference back end, a GPU's fallback, on the CPU, with several chunks."""
    monkeypatch.setitem(BACKENDS, "cpu", ReferenceBackend())
    monkeypatch.setattr(ReferenceBackend, "chunk_row_count", 100)


@pytest.fixture(params=["cpu", "reference"])
def kernels(request):
    """Run the test on the CPU back end and on the reference back end."""
    if request.param == "reference":
        request.getfixturevalue("reference_kernels")


@pytest.fixture(scope="session")
def auto_run(tmp_path_factory):
    """A finished run of `auto` on `generate_inference_rows()`. Tests must not modify it."""
    return train_inference_run(tmp_path_factory.mktemp("auto-run"))
