"""Expected calibration error (Naeini, Cooper and Hauskrecht, 2015).

    ECE = sum over bins b of |sum over rows i in b of (is_correct_i - confidence_i)| / row_count

The inner sums add up over shards and workers.
"""

import numpy as np
from numpy.typing import NDArray

BIN_COUNT = 15


def compute_calibration_bins(
    confidence: NDArray[np.float32], is_correct: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return the sum of `is_correct - confidence` in each equal-width bin of confidence."""
    bin_indices = np.minimum(confidence * BIN_COUNT, BIN_COUNT - 1).astype(int)
    residuals: NDArray[np.float64] = is_correct - confidence.astype(np.float64)
    return np.bincount(bin_indices, residuals, BIN_COUNT).astype(np.float64)


def compute_calibration_error(bins: NDArray[np.float64], row_count: int) -> float:
    return float(np.abs(bins).sum() / row_count)
