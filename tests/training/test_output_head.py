import numpy as np
import pytest
import torch
from scipy.special import softmax

from dist_textgraph.evaluation.shrinkage import Shrinkage
from dist_textgraph.training.output_head import SoftmaxHead


@pytest.mark.parametrize("row_count", [0, 20])
def test_predictions_match_scipy(row_count):
    logits = torch.randn(row_count, 4, generator=torch.Generator().manual_seed(0))
    expected = softmax(logits.numpy(), axis=1)
    actual = SoftmaxHead().predict_classes(logits)
    np.testing.assert_allclose(actual.probabilities, expected, rtol=1e-5)
    np.testing.assert_allclose(actual.confidence, expected.max(axis=1), rtol=1e-5)
    np.testing.assert_array_equal(actual.class_indices, expected.argmax(axis=1))


def shrink_random_logits(prior, model_weight):
    """Return logits and their shrunk form. The first row has no features."""
    logits = 3 * torch.randn(200, 4, generator=torch.Generator().manual_seed(0))
    shrinkage = Shrinkage(prior=prior, model_weight=model_weight)
    return logits, SoftmaxHead().shrink_logits(logits, shrinkage, np.arange(200) > 0)


def test_shrinkage_mixes_with_balanced_prior():
    logits, actual = shrink_random_logits([0.25] * 4, 0.3)
    expected = 0.3 * softmax(logits.numpy(), axis=1) + 0.7 * 0.25
    np.testing.assert_allclose(actual.softmax(dim=1)[1:], expected[1:], rtol=1e-5)


@pytest.mark.parametrize("model_weight", [0.02, 0.5, 1])
def test_shrinkage_preserves_decisions_of_rows_with_features(model_weight):
    prior = [0.7, 0.2, 0.05, 0.05]
    logits, actual = shrink_random_logits(prior, model_weight)
    np.testing.assert_allclose(actual.softmax(dim=1)[0], prior, rtol=1e-5)
    assert actual[1:].argmax(dim=1).equal(logits[1:].argmax(dim=1))
    assert actual[1:].equal(logits[1:]) == (model_weight == 1)
