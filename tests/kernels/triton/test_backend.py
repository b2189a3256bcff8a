"""The Triton kernels on small inputs: in Triton's interpreter, or on a GPU if there is one."""

import pytest
import torch

from dist_textgraph.kernels import edge_blocks
from dist_textgraph.kernels.backend import KeyedDropout
from dist_textgraph.kernels.verification import LayerShape, verify_backend
from tests.support import kernel_checks

pytest.importorskip("triton")

from dist_textgraph.kernels.triton import segments, sparse_product, tiles
from dist_textgraph.kernels.triton.backend import TritonBackend

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The interpreter has no bfloat16 matrix product.
BACKEND = TritonBackend(torch.bfloat16 if torch.cuda.is_available() else torch.float16)


@pytest.fixture
def small_partitions(monkeypatch):
    """Give a small matrix several edge blocks, bands, segments in a row and runs of tiles."""
    monkeypatch.setattr(edge_blocks, "EDGES_PER_BLOCK", 700)
    monkeypatch.setattr(segments, "COLUMNS_PER_BAND", 256)
    monkeypatch.setattr(segments, "MAX_SEGMENT_LENGTH", 12)
    monkeypatch.setattr(tiles, "MIN_TILE_DENSITY", 0.004)
    monkeypatch.setattr(tiles, "MAX_RUN_LENGTH", 2)


@pytest.mark.usefixtures("small_partitions")
@pytest.mark.parametrize(
    ("shape", "edge_count", "width"),
    [((150, 300), 1500, 23), ((9, 70), 200, 260), ((1, 1), 1, 1), ((0, 5), 0, 8), ((5, 0), 0, 8)],
)
def test_triton_products_equal_reference(shape, edge_count, width):
    inputs = (DEVICE, kernel_checks.create_skewed_matrix(*shape, edge_count), width)
    kernel_checks.check_product(BACKEND.prepare_product, *inputs, tolerance=1e-6)
    kernel_checks.check_product(BACKEND.prepare_mixed_precision_product, *inputs, tolerance=2e-2)


@pytest.mark.parametrize("max_tile_count", [0, 2])
def test_triton_tiles_stay_within_memory_limit(max_tile_count):
    matrix = kernel_checks.create_skewed_matrix(300, 300, 20_000)
    max_tile_bytes = (max_tile_count + 0.5) * 2 * tiles.TILE_SIZE
    product = sparse_product.prepare_tiled_product(matrix, DEVICE, torch.float16, max_tile_bytes)
    [(_, dense_tiles), _] = product.terms
    assert len(dense_tiles.values) == max_tile_count


@pytest.mark.parametrize(
    ("row_count", "width", "dropout_rate"), [(6, 300, 0.3), (5, 1, 0), (3, 7, 1), (0, 8, 0.5)]
)
def test_triton_dropout_mask_equals_reference(row_count, width, dropout_rate):
    kernel_checks.check_dropout_mask(BACKEND, DEVICE, row_count, width, dropout_rate)


@pytest.mark.parametrize(
    ("shape", "dropout_rate"), [((70, 200, 23), 0.5), ((3, 5, 52), 0), ((0, 8, 2), 0.3)]
)
def test_triton_projection_equals_reference(shape, dropout_rate):
    kernel_checks.check_projection(BACKEND, DEVICE, *shape, dropout_rate)


def test_triton_projection_propagates_nan():
    hidden = torch.full((1, 16), torch.nan, device=DEVICE)
    dropout = KeyedDropout(0, torch.arange(1, device=DEVICE), 0)
    assert (
        BACKEND.compute_projection(hidden, torch.ones(16, 2, device=DEVICE), dropout).isnan().all()
    )


@pytest.mark.parametrize("shape", [(40, 19), (6, 300)])
def test_triton_adam_equals_reference(shape):
    kernel_checks.check_adam(BACKEND, DEVICE, *shape)


def test_triton_backend_passes_verification():
    verify_backend(BACKEND, DEVICE, LayerShape(24, 3, 0.2))
