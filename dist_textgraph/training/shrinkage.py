"""Fit a trained model's `Shrinkage` on all workers."""

import numpy as np
import torch
from torch import Tensor

from dist_textgraph.evaluation.shrinkage import (
    Shrinkage,
    compute_log_likelihoods,
    select_model_weight,
)
from dist_textgraph.training.context import TrainingContext


def fit_shrinkage(context: TrainingContext, val_logits: Tensor) -> Shrinkage:
    """`val_logits` are those of the local validation rows, before any fit to them. A collective."""
    labels, communicator = context.labels, context.communicator
    targets = torch.cat([labels.train.targets, labels.val.targets]).cpu().numpy()
    counts = communicator.all_reduce_counts(np.bincount(targets, minlength=len(labels.classes)))
    prior, val_targets = counts / counts.sum(), labels.val.targets.cpu().numpy()
    probabilities = context.objective.head.compute_probabilities(val_logits).cpu().numpy()
    local_sums = compute_log_likelihoods(
        probabilities[np.arange(len(val_targets)), val_targets], prior[val_targets]
    )
    log_likelihoods = communicator.all_reduce(communicator.to_tensor(local_sums)).cpu().numpy()
    model_weight = select_model_weight(log_likelihoods, labels.train.global_row_count)
    return Shrinkage(prior=prior.tolist(), model_weight=model_weight)
