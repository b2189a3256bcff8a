import numpy as np
import pytest

from dist_textgraph.evaluation.shrinkage import compute_log_likelihoods, select_model_weight


@pytest.mark.parametrize(
    ("train_row_count", "correct_count", "wrong_count", "min_weight", "max_weight"),
    [
        (12, 0, 0, 0.1, 0.3),
        (12, 1, 0, 0.2, 0.4),
        (900, 50, 50, 0, 0.2),
        (270, 27, 3, 1, 1),
        (900, 0, 0, 1, 1),
    ],
)
def test_model_weight_follows_evidence(
    train_row_count, correct_count, wrong_count, min_weight, max_weight
):
    probabilities = np.repeat([0.9, 0.1], [correct_count, wrong_count])
    log_likelihoods = compute_log_likelihoods(probabilities, np.full_like(probabilities, 0.5))
    assert min_weight <= select_model_weight(log_likelihoods, train_row_count) <= max_weight
