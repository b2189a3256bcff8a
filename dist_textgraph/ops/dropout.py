"""Keyed dropout masks, which do not depend on the batch, the worker or the back end."""

from torch import Tensor

from dist_textgraph.kernels.backend import KeyedDropout
from dist_textgraph.kernels.selection import get_backend


def create_dropout_mask(
    key: int | Tensor, nodes: Tensor, width: int, dropout_rate: float, scale: float = 1
) -> Tensor:
    """Return a (nodes, width) mask that is 0 with probability `dropout_rate`, else `scale`.

    Element (i, j) depends only on `key`, `nodes[i]` and j, so a wider mask extends a narrower one.
    `key` is an integer or a 0-dim int64 tensor on the device.
    """
    dropout = KeyedDropout(key, nodes, dropout_rate)
    return get_backend(nodes.device).create_dropout_mask(dropout, width, scale)
