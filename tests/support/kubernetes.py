"""The rendered overlays, and a real Kubernetes API server on loopback, with no nodes."""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPSConnection
from pathlib import Path

import pytest
import yaml

PROJECT_ROOT = Path(__file__).parents[2]
MANIFEST_DIRECTORY = PROJECT_ROOT / "deploy" / "kubernetes"
OVERLAY_NAMES = sorted(directory.name for directory in (MANIFEST_DIRECTORY / "overlays").iterdir())
LOOPBACK = "127.0.0.1"


def find_program(name):
    search_path = os.pathsep.join(
        [os.environ["PATH"], str(PROJECT_ROOT / ".venv" / "programs" / "bin")]
    )
    return shutil.which(name, path=search_path) or pytest.skip(
        f"{name} is not on PATH or in .venv/programs/bin: see `make test-cluster`"
    )


@cache
def _render_overlay(overlay):
    command = [find_program("kustomize"), "build", MANIFEST_DIRECTORY / "overlays" / overlay]
    return subprocess.check_output(command, text=True)


class Overlay:
    def __init__(self, name):
        self.objects = list(yaml.safe_load_all(_render_overlay(name)))
        (self.job,) = self.get_objects("RayJob")
        self.cluster = self.job["spec"]["rayClusterSpec"]
        self.groups = {group["groupName"]: group for group in self.cluster["workerGroupSpecs"]}
        self.templates = {
            "submitter": self.job["spec"]["submitterPodTemplate"],
            "head": self.cluster["headGroupSpec"]["template"],
            **{name: group["template"] for name, group in self.groups.items()},
        }

    def get_objects(self, kind):
        return [item for item in self.objects if item["kind"] == kind]

    def get_container(self, pod):
        (container,) = self.templates[pod]["spec"]["containers"]
        return container

    def get_volumes(self, pod):
        """Return the pod's volumes by mount path."""
        volumes = {volume["name"]: volume for volume in self.templates[pod]["spec"]["volumes"]}
        mounts = self.get_container(pod)["volumeMounts"]
        return {mount["mountPath"]: volumes[mount["name"]] for mount in mounts}

    def prepare_entrypoint(self, root):
        """Unpack the head's ConfigMaps under `root`, and return the driver's command."""
        command = self.job["spec"]["entrypoint"]
        files = {item["metadata"]["name"]: item["data"] for item in self.get_objects("ConfigMap")}
        for mount, volume in self.get_volumes("head").items():
            if "configMap" in volume:
                directory = root / mount.lstrip("/")
                directory.mkdir(parents=True)
                for name, content in files[volume["configMap"]["name"]].items():
                    (directory / name).write_text(content)
                command = command.replace(mount, str(directory))
        return command.split()

    def get_scraped_port(self):
        (monitor,) = self.get_objects("PodMonitor")
        (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
        ports = {
            port["name"]: port["containerPort"] for port in self.get_container("head")["ports"]
        }
        return ports[endpoint["port"]]


@dataclass(frozen=True)
class ApiServer:
    port: int
    token: str
    certificate: Path

    def send_request(self, method, path, body=None):
        """Return the status and the text of the response."""
        context = ssl.create_default_context(cafile=self.certificate)
        connection = HTTPSConnection(LOOPBACK, self.port, context=context, timeout=60)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def create_object(self, item, dry_run=True):
        """Create `item` with strict field validation, as `kubectl apply` does."""
        version, namespace = item["apiVersion"], item["metadata"].get("namespace")
        path = f"/apis/{version}" if "/" in version else f"/api/{version}"
        path += f"/namespaces/{namespace}" if namespace else ""
        plural = f"{item['kind'].lower()}s".replace("policys", "policies")
        query = "fieldValidation=Strict" + "&dryRun=All" * dry_run
        return self.send_request("POST", f"{path}/{plural}?{query}", item)

    def wait_for_path(self, path, timeout_seconds=120):
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline:
            with suppress(OSError):
                if self.send_request("GET", path)[0] == 200:
                    return True
            time.sleep(0.3)
        return False


@contextmanager
def start_api_server(directory):
    etcd, apiserver, openssl = map(find_program, ("etcd", "kube-apiserver", "openssl"))
    client_port, peer_port, port = _find_free_ports(3)
    client_url, peer_url = f"http://{LOOPBACK}:{client_port}", f"http://{LOOPBACK}:{peer_port}"
    server = ApiServer(port, secrets.token_hex(16), directory / "apiserver.crt")
    key, tokens, log = directory / "accounts.key", directory / "tokens.csv", directory / "log"
    subprocess.run([openssl, "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tokens.write_text(f"{server.token},test,test,system:masters\n")
    options = {
        etcd: {
            "data-dir": directory / "etcd",
            "listen-client-urls": client_url,
            "advertise-client-urls": client_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        },
        apiserver: {
            "etcd-servers": client_url,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none",  # the other types reject a loopback address
            "secure-port": port,
            "cert-dir": directory,
            "token-auth-file": tokens,
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-issuer": "test",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "disable-admission-plugins": "ServiceAccount",  # no controller creates one
        },
    }
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        for name, flags in options.items():
            command = [name, *(f"--{flag}={value}" for flag, value in flags.items())]
            process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
            stack.callback(process.kill)
        assert server.wait_for_path("/readyz"), log.read_text()[-3000:]
        yield server


def _find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]
