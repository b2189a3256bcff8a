"""`OutputHead`: from logits to probabilities and predicted classes."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.evaluation.predictions import ClassPredictions
from dist_textgraph.evaluation.shrinkage import Shrinkage


class OutputHead(ABC):
    """The link function and the decision rule, shared by training and prediction.

    Logits and probabilities have the shape (rows, classes).
    """

    @abstractmethod
    def compute_probabilities(self, logits: Tensor) -> Tensor: ...

    @abstractmethod
    def compute_log_probabilities(self, logits: Tensor) -> Tensor:
        """Return log(probabilities). They are valid logits for the same probabilities."""

    @abstractmethod
    def compute_log_odds(self, logits: Tensor, class_index: int) -> Tensor:
        """Return (rows,) log(p / (1 - p)) of one class, accurate even where p rounds to 1."""

    @abstractmethod
    def select_classes(self, scores: Tensor) -> Tensor:
        """Apply the decision rule to logits or probabilities; return (rows,) class indices."""

    @abstractmethod
    def shrink_logits(
        self, logits: Tensor, shrinkage: Shrinkage, has_features: NDArray[np.bool_]
    ) -> Tensor:
        """Move the probabilities toward the prior; a row without `has_features` gets the prior."""

    def predict_classes(self, logits: Tensor) -> ClassPredictions:
        """Return the probabilities and the decisions as host arrays."""
        probabilities = self.compute_probabilities(logits)
        class_indices = self.select_classes(probabilities)
        return ClassPredictions(probabilities.cpu().numpy(), class_indices.cpu().numpy())


class SoftmaxHead(OutputHead):
    """One class for each row: p = softmax(logits), and the prediction is argmax(p)."""

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def compute_log_probabilities(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(dim=1)

    def compute_log_odds(self, logits: Tensor, class_index: int) -> Tensor:
        other_logits = logits.index_fill(1, torch.tensor(class_index), -torch.inf)
        return logits[:, class_index] - other_logits.logsumexp(dim=1)

    def select_classes(self, scores: Tensor) -> Tensor:
        return scores.argmax(dim=1)

    def shrink_logits(
        self, logits: Tensor, shrinkage: Shrinkage, has_features: NDArray[np.bool_]
    ) -> Tensor:
        """Return log(w p + (1 - w) prior), with w = t + (1 - t) `shrinkage.model_weight`.

        t is the smallest weight that preserves the row's predicted class, so shrinkage alone never
        changes a decision. It is 0 for the majority class, and if the classes are balanced.
        """
        prior = logits.new_tensor(shrinkage.prior)
        if shrinkage.model_weight < 1:
            probabilities = self.compute_probabilities(logits)
            confidence, class_indices = probabilities.max(dim=1, keepdim=True)
            deficits = (prior - prior[class_indices]).clamp(min=0)
            tie_weights = deficits / (deficits + (confidence - probabilities)).clamp(min=1e-12)
            weights = tie_weights.amax(dim=1, keepdim=True)
            weights += (1 - weights) * shrinkage.model_weight
            logits = prior.lerp(probabilities, weights).log()
        return logits.where(torch.tensor(has_features, device=logits.device)[:, None], prior.log())
