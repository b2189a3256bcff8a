import pytest

from dist_textgraph.storage.url_root import UrlRoot, remove_password

AZURE = "abfs://box@account.dfs.core.windows.net"


@pytest.mark.parametrize(
    ("url", "fsspec_path", "expected"),
    [
        ("s3://bucket/run/", "bucket/run", "s3://bucket/run/model"),
        ("gs://bucket", "bucket", "gs://bucket/model"),
        (f"{AZURE}/run", "box/run", f"{AZURE}/run/model"),
        ("sftp://me:secret@host:2222/run", "/run", "sftp://me:secret@host:2222/run/model"),
        ("hdfs://host:8020/", "/", "hdfs://host:8020/model"),
        ("https://host/run", "https://host/run", "https://host/run/model"),
        ("zip://run::s3://bucket/a.zip", "run", "zip://run/model::s3://bucket/a.zip"),
        ("simplecache::s3://bucket/run", "bucket/run", "simplecache::s3://bucket/run/model"),
    ],
)
def test_child_url_keeps_account_host_and_chain(url, fsspec_path, expected):
    root = UrlRoot.from_url(url, fsspec_path)
    assert root.format_url(f"{fsspec_path.rstrip('/')}/model") == expected


def test_password_is_removed_and_container_is_kept():
    assert remove_password("sftp://me:p@ss@host/a@b") == "sftp://me@host/a@b"
    assert remove_password(f"{AZURE}/run") == f"{AZURE}/run"
