"""A seeded, stratified split that keeps rows with the same text together."""

import numpy as np
from numpy.typing import NDArray

from dist_textgraph.kernels.random import permute_indices


def compute_holdout_mask(
    class_indices: NDArray[np.int64], text_hashes: NDArray[np.uint64], fraction: float, key: int
) -> NDArray[np.bool_]:
    """Return which rows are among the held-out `fraction` of their class. `key` seeds the draw.

    Rows with the same nonzero hash form a group, which is drawn as one row of its first row's
    class. At least one row of every class is not held out.
    """
    first_rows, group_indices = _group_rows(text_hashes)
    group_classes, group_sizes = class_indices[first_rows], np.bincount(group_indices)
    row_counts = np.bincount(class_indices)
    group_counts = np.bincount(group_classes, minlength=len(row_counts))

    # A group of atypical size that exceeds half of its class's quota would dominate the score.
    max_sizes = np.maximum(fraction * row_counts / 2, 2 * row_counts / group_counts.clip(min=1))
    is_candidate = group_sizes <= max_sizes[group_classes]
    # A class may occur only in groups that start with another label.
    is_candidate[group_indices[group_counts[class_indices] == 0]] = False

    is_held_out = np.zeros(len(first_rows), bool)
    is_held_out[is_candidate] = _draw_stratified(group_classes[is_candidate], fraction, key)
    return is_held_out[group_indices]


def _group_rows(text_hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the groups' first rows in ascending order, and each row's group index."""
    _, first_indices, hash_indices = np.unique(text_hashes, return_index=True, return_inverse=True)
    rows = np.arange(len(text_hashes))
    return np.unique(np.where(text_hashes, first_indices[hash_indices], rows), return_inverse=True)


def _draw_stratified(
    class_indices: NDArray[np.int64], fraction: float, key: int
) -> NDArray[np.bool_]:
    counts = np.bincount(class_indices)
    # Rounding the cumulative count, not each class's count, lets small classes contribute rows.
    quotas = np.diff(np.round(counts.cumsum() * fraction), prepend=0).clip(max=counts - 1)
    mask = np.zeros(len(class_indices), bool)
    indices_by_class = np.split(class_indices.argsort(kind="stable"), counts.cumsum())[:-1]
    for class_index, indices in enumerate(indices_by_class):
        ranks = permute_indices(key + class_index, np.arange(len(indices)), len(indices))
        mask[indices] = ranks < quotas[class_index]
    return mask
