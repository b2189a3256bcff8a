"""A real S3 server (moto's) with one empty bucket, on loopback or in a `HostCluster`."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

BUCKET, OUTAGE_PATH = "bucket", "/outage-for/"
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    url: str = f"s3://{BUCKET}"

    @property
    def environment(self):
        """A client's variables. They also stop it from looking for credentials elsewhere."""
        return CREDENTIALS | {"AWS_ENDPOINT_URL": self.endpoint}


@contextmanager
def start_s3_server(hosts=None):
    """Run the server on the first of `hosts`, reachable only from them, or else on loopback."""
    command = [sys.executable, __file__, hosts.addresses[0] if hosts else "127.0.0.1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    server = (
        hosts.start_process(*command, **pipes)
        if hosts
        else subprocess.Popen(command, text=True, **pipes)
    )
    with server:
        endpoint = server.stdout.readline().strip()
        assert endpoint, "the S3 server did not start"
        yield S3Server(endpoint)


def simulate_outage(endpoint, seconds):
    """Make the server respond with status 503 for `seconds`."""
    connection = HTTPConnection(endpoint.removeprefix("http://"))
    connection.request("POST", f"{OUTAGE_PATH}{seconds}")
    assert connection.getresponse().status == 503


def _add_outage_route(application):
    outage_end_time = 0

    def handle_request(request, start_response):
        nonlocal outage_end_time
        if request["PATH_INFO"].startswith(OUTAGE_PATH):
            outage_end_time = time.monotonic() + float(
                request["PATH_INFO"].removeprefix(OUTAGE_PATH)
            )
        if time.monotonic() > outage_end_time:
            return application(request, start_response)
        start_response("503 Service Unavailable", [("Connection", "close")])
        return [b""]

    return handle_request


def run_server(address):
    """Print the endpoint, and serve until stdin closes."""
    from moto.server import ThreadedMotoServer

    os.environ.update(CREDENTIALS)
    server = ThreadedMotoServer(address, port=0, verbose=False)
    server.start()
    server._server.app = _add_outage_route(server._server.app)
    _, port = server.get_host_and_port()
    connection = HTTPConnection(address, port)
    connection.request("PUT", f"/{BUCKET}")
    assert connection.getresponse().status == 200
    print(f"http://{address}:{port}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    run_server(sys.argv[1])
