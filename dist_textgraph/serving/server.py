"""Binds a socket and runs the application on it."""

import ipaddress
import socket

import pyarrow as pa
import uvicorn

from dist_textgraph.errors import InputError
from dist_textgraph.inference.predictor import Predictor
from dist_textgraph.serving.app import create_app

MAX_CONNECTION_COUNT = 256


def run_server(predictor: Predictor, host: str, port: int) -> None:
    """Serve `predictor` until the process is interrupted."""
    predictor.predict(pa.record_batch({"id": [""], "text": ["load the kernels"], "name": [""]}))
    listener = _bind_socket(host, port)
    address, bound_port = listener.getsockname()[:2]
    url_host = f"[{host}]" if ":" in host else host
    # A web page can reach loopback by DNS rebinding. Its Host header then names its own domain.
    is_loopback = ipaddress.ip_address(address).is_loopback
    app = create_app(predictor, ["localhost", url_host, address] if is_loopback else ["*"])
    config = uvicorn.Config(app, log_level="warning", limit_concurrency=MAX_CONNECTION_COUNT)
    print(f"Serving {predictor.model_name} at http://{url_host}:{bound_port}/predict", flush=True)
    uvicorn.Server(config).run([listener])


def _bind_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen at {host}:{port}: {error}") from error
    # Nagle's algorithm would delay each response by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
