import numpy as np

from dist_textgraph.evaluation.calibration import (
    compute_calibration_bins,
    compute_calibration_error,
)


def test_calibration_error_matches_worked_example():
    confidence, is_correct = np.float32([1, 1, 0.5, 0.5]), np.array([True, False, True, True])
    assert compute_calibration_error(compute_calibration_bins(confidence, is_correct), 4) == 0.5
