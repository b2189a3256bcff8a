import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pyarrow as pa
import pytest

from dist_textgraph.pipeline.predict import load_predictor
from dist_textgraph.serving.schemas import MAX_BODY_BYTES, MAX_TEXT_COUNT
from tests.support.inference import generate_inference_rows
from tools.sample import TOPICS


@pytest.fixture(scope="module")
def send_request(auto_run):
    command = [sys.executable, "-m", "dist_textgraph", "serve", auto_run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address = re.search(r"//(127\.0\.0\.1:\d+)/", server.stdout.readline())[1]

        def send_request(path, body=None, **headers):
            connection = HTTPConnection(address, timeout=60)
            body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
            headers |= {"Content-Type": "application/json"}
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

        send_request.address = address
        yield send_request
        server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def test_concurrent_requests_match_predictor(send_request, auto_run):
    rows = generate_inference_rows()
    columns = {key: [row[key] for row in rows[:64]] for key in ("id", "text", "name")}
    expected = load_predictor(str(auto_run), {}).predict(pa.record_batch(columns)).to_pylist()

    def request_predictions(index):
        body = {
            "texts": columns["text"][index : index + 2],
            "names": columns["name"][index : index + 2],
        }
        return json.loads(send_request("/predict", body)[1])["predictions"]

    with ThreadPoolExecutor(32) as pool:
        predictions = [
            prediction
            for pair in pool.map(request_predictions, range(0, 64, 2))
            for prediction in pair
        ]
    assert [prediction["predicted"] for prediction in predictions] == [
        row["predicted"] for row in expected
    ]
    probabilities = [prediction["probabilities"]["login"] for prediction in predictions]
    assert probabilities == pytest.approx([row["prob_login"] for row in expected], abs=1e-5)
    assert json.loads(send_request("/health")[1])["classes"] == sorted(TOPICS)
    assert "dist_textgraph_predicted_documents_total 64.0" in send_request("/metrics")[1]


def test_server_rejects_invalid_and_oversized_requests(send_request, cli, auto_run):
    assert send_request("/predict", {"texts": []}) == (200, '{"predictions":[]}')
    assert send_request("/predict", {"texts": ["invoice \ud800"]})[0] == 200
    for body in [
        {"texts": ["x"] * (MAX_TEXT_COUNT + 1)},
        {"text": "x"},
        {"texts": ["x"], "names": []},
        dict.fromkeys(range(5000), 0),
        b"{",
    ]:
        assert send_request("/predict", body)[0] == 422
    oversized_headers = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    assert send_request("/predict", b"", **oversized_headers)[0] == 413
    assert send_request("/health", Host="elsewhere.example")[0] == 400
    assert cli("serve", auto_run, "--port", send_request.address.partition(":")[2])[0] == 2
