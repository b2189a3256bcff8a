import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import log_loss

from dist_textgraph.training.objective import SingleLabelObjective

LOGITS = torch.randn(20, 4, generator=torch.Generator().manual_seed(0))
TARGETS = torch.arange(20) % 4


def test_loss_is_summed_log_loss():
    expected = log_loss(TARGETS, softmax(LOGITS.double().numpy(), axis=1), normalize=False)
    assert SingleLabelObjective().compute_loss(LOGITS, TARGETS).item() == pytest.approx(expected)


def test_indicators_are_one_hot():
    indicators = SingleLabelObjective().compute_indicators(TARGETS, class_count=5)
    np.testing.assert_array_equal(indicators, np.eye(5, dtype=bool)[TARGETS])
