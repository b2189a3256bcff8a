import pytest
import torch

from tests.support.maskgcn import (
    ALL_ROWS,
    ENCODED_SENTENCES,
    TOKENS,
    create_batch,
    create_masks,
    create_network,
)
from tools.benchmarks.direct_maskgcn import DirectMaskGCN


def test_logits_and_gradients_match_direct_implementation():
    network, batch = create_network(), create_batch()
    direct = DirectMaskGCN(network.settings, network.table.weight.detach(), 3).eval()
    weights = {
        name.replace("ahead.", "").replace("back.", "") + "_reverse" * ("back." in name): weight
        for name, weight in network.state_dict().items()
    }
    direct.load_state_dict(weights)
    expected = torch.cat([direct(create_batch([row])) for row in ALL_ROWS])
    torch.testing.assert_close(network(batch), expected)
    for model, logits in [(network, network(batch)), (direct, expected)]:
        logits.square().sum().backward(inputs=[model.table.weight])
    torch.testing.assert_close(network.table.weight.grad, direct.table.weight.grad)


@pytest.mark.parametrize("alignment", ["spans", "padding"])
@pytest.mark.parametrize("is_training", [False, True])
def test_logits_do_not_depend_on_padding_or_other_rows(kernels, alignment, is_training):
    network = create_network(alignment=alignment, masked_graphs=0.7, dropout=0.2)

    def compute_logits(rows, padding=0):
        masks = create_masks(network.settings, 5, rows) if is_training else None
        return network(create_batch(rows, padding), masks)

    expected = compute_logits(ALL_ROWS)
    torch.testing.assert_close(compute_logits(ALL_ROWS, padding=9), expected)
    torch.testing.assert_close(torch.cat([*map(compute_logits, ALL_ROWS.split(1))]), expected)


def test_masks_apply_only_in_training():
    masked, unmasked = (
        create_network(masked_graphs=fraction, masked_edges=0.9, dropout=0) for fraction in (1, 0)
    )
    batch = create_batch()
    torch.testing.assert_close(masked.compute_logits(ENCODED_SENTENCES), unmasked(batch))
    torch.testing.assert_close(unmasked(batch, create_masks(unmasked.settings)), unmasked(batch))
    assert not masked(batch, create_masks(masked.settings)).allclose(unmasked(batch), atol=1e-3)


@pytest.mark.parametrize("negative_cosines", ["keep", "drop"])
@pytest.mark.parametrize("masked_edges", [0, 1])
def test_opposite_vectors_and_fully_masked_graphs_stay_finite(negative_cosines, masked_edges):
    network = create_network(
        negative_cosines=negative_cosines, masked_graphs=1, masked_edges=masked_edges
    )
    network.table.weight.data[1:] = (-1.0) ** torch.arange(1, len(TOKENS))[:, None]
    logits = network(create_batch(), create_masks(network.settings))
    logits.square().sum().backward()
    gradients = [weight.grad for weight in network.parameters()]
    assert all(tensor.isfinite().all() for tensor in [logits, *gradients])
