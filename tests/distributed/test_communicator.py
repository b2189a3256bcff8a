"""One worker. tests/gpu/test_nccl.py runs the collectives on two, with and without a GPU."""

import pyarrow as pa
import torch

from dist_textgraph.distributed.communicator import Communicator


def test_collectives_on_one_worker_are_the_identity():
    communicator, shards = Communicator(), torch.arange(6.0).view(1, 3, 2)
    assert communicator.all_reduce(shards) is shards
    assert communicator.start_all_reduce(shards).wait() is shards
    assert communicator.all_gather(shards) is shards
    assert communicator.all_to_all(shards, [1], [1]) is shards
    assert communicator.reduce_scatter(shards, torch.empty(2, 2)).tolist() == [[0, 1], [2, 3]]
    assert communicator.all_reduce_counts([1, 2]).tolist() == [1, 2]
    assert communicator.all_gather_counts([1, 2]).tolist() == [[1, 2]]
    rows = pa.record_batch({"id": [1, 2]})
    assert communicator.all_gather_rows(rows) == rows
