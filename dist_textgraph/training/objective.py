"""`Objective`: the targets that labels stand for, and the loss that a model minimizes."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dist_textgraph.training.output_head import OutputHead, SoftmaxHead


class Objective(ABC):
    """The learning problem. Learners pass targets to it, and never interpret them."""

    head: OutputHead

    @abstractmethod
    def compute_loss(self, logits: Tensor, targets: Tensor, label_smoothing: float = 0) -> Tensor:
        """Return the loss summed over the rows, so that workers can add their losses."""

    @abstractmethod
    def compute_indicators(self, targets: Tensor, class_count: int) -> Tensor:
        """Return a boolean (rows, class_count) matrix that is true where a row has a class."""


class SingleLabelObjective(Objective):
    """A target is a class index y, and the loss is -log softmax(logits)[y]."""

    head = SoftmaxHead()

    def compute_loss(self, logits: Tensor, targets: Tensor, label_smoothing: float = 0) -> Tensor:
        return cross_entropy(logits, targets, reduction="sum", label_smoothing=label_smoothing)

    def compute_indicators(self, targets: Tensor, class_count: int) -> Tensor:
        return targets[:, None] == torch.arange(class_count, device=targets.device)
