"""`Shrinkage`: how far a model's probabilities are moved toward the class prior."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

MODEL_WEIGHT_GRID = np.linspace(0.02, 1, 50)
HALF_WEIGHT_ROW_COUNT = 50
MODEL_WEIGHT_DEVIATION = 0.3
MAX_SHRUNK_WEIGHT = 0.9


class Shrinkage(BaseModel):
    """The parameters of `OutputHead.shrink_logits`, which are stored with a model."""

    prior: list[float]
    """Each class's frequency in the train and val rows."""

    model_weight: float
    """The model's weight in a mixture with the prior. At 1, probabilities are unchanged."""


def compute_log_likelihoods(
    model_probabilities: NDArray[np.floating], prior_probabilities: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Return the log-likelihood of each weight in `MODEL_WEIGHT_GRID`; it adds up over workers.

    The arguments have the probability of the true class of each validation row.
    """
    model_probabilities = model_probabilities.astype(np.float64).clip(min=1e-12)
    mixtures = (
        weight * model_probabilities + (1 - weight) * prior_probabilities
        for weight in MODEL_WEIGHT_GRID
    )
    return np.array([np.log(mixture).sum() for mixture in mixtures])


def select_model_weight(log_likelihoods: NDArray[np.float64], train_row_count: int) -> float:
    """Return the maximum a posteriori weight, or 1 if that exceeds `MAX_SHRUNK_WEIGHT`.

    The weight has a normal prior with mean n / (n + `HALF_WEIGHT_ROW_COUNT`) for n training rows,
    which decides when there are few validation rows.
    """
    mean = train_row_count / (train_row_count + HALF_WEIGHT_ROW_COUNT)
    log_priors = -(((MODEL_WEIGHT_GRID - mean) / MODEL_WEIGHT_DEVIATION) ** 2) / 2
    weight = float(MODEL_WEIGHT_GRID[(log_likelihoods + log_priors).argmax()])
    return weight if weight <= MAX_SHRUNK_WEIGHT else 1.0
