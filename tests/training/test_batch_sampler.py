import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.training.batch_sampler import LengthBucketSampler


@given(st.integers(1, 400), st.integers(1, 40), st.integers(0, 9))
def test_epoch_has_each_row_once(row_count, batch_size, seed):
    sampler = LengthBucketSampler(Communicator(), np.zeros(row_count, np.int64), batch_size, seed)
    batches = sampler.get_batches(epoch=1)
    assert sorted(np.concatenate([batch.indices for batch in batches])) == list(range(row_count))
    assert all(0 < batch.global_row_count == len(batch.indices) <= batch_size for batch in batches)


def test_batches_need_little_padding_and_change_with_epoch():
    lengths = np.random.default_rng(0).integers(5, 128, 6400)
    sampler = LengthBucketSampler(Communicator(), lengths, 32, seed=0)
    local_lengths = np.array(sampler.distribute_rows(pa.record_batch({"length": lengths}))[0])
    first_epoch, second_epoch = sampler.get_batches(epoch=1), sampler.get_batches(epoch=2)
    padded_size = sum(local_lengths[batch.indices].max() * 32 for batch in first_epoch)
    assert padded_size < 1.05 * lengths.sum()
    first_batches = {tuple(batch.indices) for batch in first_epoch}
    assert first_batches.isdisjoint(tuple(batch.indices) for batch in second_epoch)


def test_rows_of_equal_length_are_shuffled_across_labels():
    sampler = LengthBucketSampler(Communicator(), np.zeros(4096, np.int64), 32, seed=0)
    sorted_rows = pa.record_batch({"label": np.arange(4096) // 2048})
    labels = sampler.distribute_rows(sorted_rows)["label"].to_numpy()
    assert all(0 < labels[batch.indices].mean() < 1 for batch in sampler.get_batches(epoch=1))
