import json

import pytest

from dist_textgraph.serving.body_check import has_too_many_values
from dist_textgraph.serving.schemas import MAX_TEXT_COUNT
from tests.support.limits import run_with_limits

SETUP = """
import asyncio
from dist_textgraph.serving.app import create_app

app = create_app(predictor=None, allowed_hosts=["*"])
bodies = [
    b"{" + b",".join(b'"%d":0' % index for index in range(10**6)) + b"}",
    b'{"texts":[' + b"{}," * 5 * 10**6 + b"{}]}",
]

async def post(body):
    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        print(message.get("status", ""), end=" ")

    request = {"type": "http", "method": "POST", "path": "/predict", "query_string": b""}
    await app(request | {"headers": [(b"content-type", b"application/json")]}, receive, send)
"""


@pytest.mark.parametrize("text", ['",[{' * 50, "\\", '\\"'])
def test_largest_valid_request_is_accepted(text):
    body = json.dumps(dict.fromkeys(["texts", "names"], [text] * MAX_TEXT_COUNT), indent=4)
    assert not has_too_many_values(body.encode())


def test_millions_of_values_are_rejected_within_limits():
    program = "for body in bodies: asyncio.run(post(body))"
    assert run_with_limits(SETUP, program, cpu_seconds=2, memory_mb=100).split() == ["422"] * 2
