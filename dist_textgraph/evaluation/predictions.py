"""`ClassPredictions`: a model's output for a batch of rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class ClassPredictions(NamedTuple):
    probabilities: NDArray[np.float32]
    """(rows, classes)"""

    class_indices: NDArray[np.int64]
    """(rows,): the predicted class of each row."""

    @property
    def confidence(self) -> NDArray[np.float32]:
        """(rows,): the probability of the predicted class."""
        return self.probabilities[np.arange(len(self.class_indices)), self.class_indices]
