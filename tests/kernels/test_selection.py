import sys
import time

import pytest
import torch

from dist_textgraph.kernels import selection
from dist_textgraph.kernels.reference.backend import ReferenceBackend
from dist_textgraph.kernels.verification import KernelMismatchError, LayerShape, verify_backend
from dist_textgraph.ops.sparse import SparseMatrix
from tests.support.kernel_checks import create_skewed_matrix

CPU = torch.device("cpu")


class DistortedBackend(ReferenceBackend):
    """Passes the result of each product through `distort`."""

    def __init__(self, name, distort, fallback=None):
        self.name, self.distort, self.fallback = name, distort, fallback

    def prepare_product(self, matrix, device):
        product = super().prepare_product(matrix, device)
        return lambda dense: self.distort(product(dense))


def delay_result(result):
    time.sleep(0.03)
    return result


def raise_compilation_error(_):
    raise RuntimeError("at 3:14\nout of shared memory")


@pytest.mark.parametrize(
    ("distort", "distort_fallback", "expected_name", "expected_warning"),
    [
        (torch.clone, delay_result, "candidate", ""),
        (delay_result, torch.clone, "fallback", ""),
        (torch.neg, delay_result, "fallback", "has a relative error of 2"),
        (raise_compilation_error, torch.clone, "fallback", "RuntimeError: out of shared memory"),
    ],
)
def test_tuning_selects_fastest_correct_backend(
    monkeypatch, caplog, distort, distort_fallback, expected_name, expected_warning
):
    backend = DistortedBackend("candidate", distort, DistortedBackend("fallback", distort_fallback))
    monkeypatch.setitem(selection.BACKENDS, "cpu", backend)
    matrix = SparseMatrix(create_skewed_matrix(30, 30, 100))

    timing = matrix.tune_product(width=8)

    assert timing["backend"] == expected_name
    assert ("candidate" in timing["milliseconds"]) == (not expected_warning)
    assert expected_warning in caplog.text
    for derived in (matrix, matrix.T, matrix.select_rows(slice(5, None))):
        expected = torch.from_numpy(derived.matrix.toarray())
        torch.testing.assert_close(derived.multiply(torch.eye(30)), expected)


@pytest.mark.parametrize("factor", [1.01, torch.nan])
def test_verification_rejects_incorrect_kernel(factor):
    with pytest.raises(KernelMismatchError, match="sparse product"):
        verify_backend(
            DistortedBackend("candidate", lambda result: factor * result), CPU, LayerShape()
        )


@pytest.mark.parametrize(("output_width", "expected_name"), [(7, "reference"), (8, "candidate")])
def test_layer_verification_detects_error_at_one_width(monkeypatch, output_width, expected_name):
    def distort(result):
        return -result if result.shape[1] == 7 else result

    backend = DistortedBackend("candidate", distort, ReferenceBackend())
    monkeypatch.setitem(selection.BACKENDS, "cpu", backend)
    selection.verify_layer_kernels(CPU, LayerShape(output_width=output_width))
    assert selection.get_backend(CPU).name == expected_name


def test_gpu_uses_reference_backend_if_triton_is_missing(monkeypatch, caplog):
    monkeypatch.setattr(selection, "BACKENDS", {})
    monkeypatch.setitem(sys.modules, "dist_textgraph.kernels.triton.backend", None)
    assert selection.get_backend("cuda").name == "reference"
    assert "instead of Triton's: ModuleNotFoundError" in caplog.text
