import hashlib
import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow.parquet as pq
import pytest

from dist_textgraph.datasets import download
from dist_textgraph.datasets.catalog import DATASETS, DatasetFile
from tests.support.input_files import create_zip, write_file

TOUTIAO_LINES = (
    "1_!_103_!_sports_!_赢了 比赛 {number}_!_球\n1_!_107_!_car_!_新车 上市 {number}_!_\n"
)
TOUTIAO_FILE = "".join(TOUTIAO_LINES.format(number=number) for number in range(10))
CONTENTS_BY_DATASET = {
    "mr": [b"0\ttrain\t1\n1\ttest\t0", b"a fine caf\xe9\ndull\x85"],
    "thucnews": [text.encode() for text in ("sports\ncar", "赢球\t0\n", "新车\t1\n", "输球\t0\n")],
    "toutiao": [create_zip(TOUTIAO_FILE, ["toutiao_cat_data.txt"])],
}


class FileRequestHandler(BaseHTTPRequestHandler):
    """Serves `server.files`, which maps URL paths to bytes or to iterators of bytes."""

    def do_GET(self):
        if self.path not in self.server.files:
            return self.send_error(404)
        content = self.server.files[self.path]
        self.send_response(200)
        self.end_headers()
        with suppress(ConnectionError):
            return self.wfile.writelines([content] if isinstance(content, bytes) else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serve `CONTENTS_BY_DATASET` at the catalog's paths, and patch its checksums to match."""
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), FileRequestHandler) as server:
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", {}
        for name, contents in CONTENTS_BY_DATASET.items():
            dataset, files = DATASETS[name], []
            for file, content in zip(dataset.files, contents, strict=True):
                server.files["/" + dataset.directory.get_url("", file.name)] = content
                blob_hash = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
                files.append(DatasetFile(file.name, blob_hash, len(content)))
            monkeypatch.setitem(DATASETS, name, replace(dataset, files=files))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_download(cli, server, tmp_path):
    def run_command(*names, mirror=f"{server.url}/", output_directory=tmp_path / "data"):
        return cli("datasets", *names, "--out", output_directory, "--mirror", mirror)

    return run_command


def read_output_rows(path):
    table = pq.read_table(path)
    assert table.column_names == ["id", "text", "label", "split"]
    return [tuple(row.values()) for row in table.to_pylist()]


def test_every_format_is_converted_to_same_columns(run_download, tmp_path):
    status, stdout, _ = run_download("MR", "thucnews", "toutiao")
    assert status == 0
    offsets = [stdout.index(text) for text in ("Pang and Lee", "None stated", "mr.parquet: 2 rows")]
    assert offsets == sorted(offsets)
    assert read_output_rows(tmp_path / "data" / "mr.parquet") == [
        ("0", "a fine café", "pos", "train"),
        ("1", "dull…", "neg", "test"),
    ]
    assert read_output_rows(tmp_path / "data" / "thucnews.parquet") == [
        ("0", "新车", "car", "val"),
        ("1", "输球", "sports", "test"),
        ("2", "赢球", "sports", "train"),
    ]
    assert read_output_rows(tmp_path / "data" / "toutiao.parquet")[:2] == [
        ("0", "赢了 比赛 0", "sports", None),
        ("1", "新车 上市 0", "car", None),
    ]


def test_train_samples_split_for_dataset_without_one(cli, run_download, tmp_path):
    run_download("toutiao")
    data_path, run_directory = tmp_path / "data" / "toutiao.parquet", tmp_path / "run"
    assert cli("train", "--model", "linear", "--data", data_path, "--out", run_directory)[0] == 0
    assert json.loads((run_directory / "metrics.json").read_text())["test"]["rows"] == 4


def test_mirror_may_be_local_directory(run_download, server, tmp_path):
    for url_path, content in server.files.items():
        write_file(tmp_path / f"mirror{url_path}", content)
    assert run_download("mr", mirror=(tmp_path / "mirror").as_uri())[0] == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a vile caf\xe9\ndull\x85", "17 bytes have the checksum"),
        (b"a fine", "is truncated or modified"),
        (iter(lambda: b"endless" * 1000, None), "is larger than 17 bytes"),
        (None, "cannot be fetched: Not Found"),
    ],
)
def test_failed_download_preserves_existing_output(
    run_download, server, tmp_path, content, message
):
    run_download("mr")
    expected_files = {path: path.read_bytes() for path in (tmp_path / "data").iterdir()}
    url_path = next(path for path in server.files if path.endswith("/data/corpus/mr.txt"))
    del server.files[url_path]
    if content:
        server.files[url_path] = content
    status, _, stderr = run_download("mr")
    assert status == 1
    assert re.search(f"error: {server.url}{url_path} .*{message}", stderr)
    assert {path: path.read_bytes() for path in (tmp_path / "data").iterdir()} == expected_files


@pytest.mark.parametrize(("is_listening", "cause"), [(False, "refused"), (True, "timed out")])
def test_connection_error_names_url_and_cause(
    run_download, tmp_path, monkeypatch, is_listening, cause
):
    monkeypatch.setattr(download, "SOCKET_TIMEOUT_SECONDS", 0.1)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        if is_listening:
            unresponsive_socket.listen()
        mirror = f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        status, _, stderr = run_download("mr", mirror=mirror)
    assert status == 1
    assert re.search(f"error: {mirror}/.* cannot be fetched: .*{cause}", stderr)
    assert not (tmp_path / "data").exists()


def test_invalid_arguments_are_rejected_before_download(cli, run_download, server, tmp_path):
    (tmp_path / "file").touch()
    for (status, _, stderr), message in [
        (run_download("mr", "yelp"), "no dataset is named 'yelp'; choose from mr, r8"),
        (run_download(), "both dataset names and --out"),
        (cli("datasets", "mr", "--mirror", server.url), "both dataset names and --out"),
        (run_download("mr", mirror="copy"), "--mirror copy: expected"),
        (run_download("mr", output_directory=tmp_path / "file"), f"{tmp_path / 'file'} is a file"),
    ]:
        assert status == 2
        assert message in stderr
        assert "Fetching" not in stderr
    assert not (tmp_path / "data").exists()
