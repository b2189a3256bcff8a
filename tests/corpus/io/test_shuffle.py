import pyarrow as pa

from dist_textgraph.corpus.io.shuffle import read_bucket, write_buckets
from dist_textgraph.storage.path import StoragePath


def test_shuffle_puts_equal_keys_in_one_bucket_in_input_order(tmp_path):
    rows = [{"key": f"key{index % 37}", "index": index} for index in range(200)]
    paths = [StoragePath.from_url(tmp_path / name) for name in ("a.arrow", "b.arrow")]
    for path, file_rows in zip(paths, (rows[:120], rows[120:]), strict=True):
        write_buckets(path, pa.RecordBatch.from_pylist(file_rows), "key", bucket_count=3)

    buckets = [pa.concat_batches(list(read_bucket(paths, i))).to_pylist() for i in range(3)]
    assert sum(map(len, buckets)) == len(rows)
    for bucket in buckets:
        keys = {row["key"] for row in bucket}
        assert keys
        assert bucket == [row for row in rows if row["key"] in keys]
