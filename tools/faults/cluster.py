"""Inspect the hosts of tools/hosts.sh from the head, and simulate the loss of one."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

HOSTS_SCRIPT = Path(__file__).parents[1] / "hosts.sh"
HEAD_HOST, FAILING_HOST = 1, 2


def find_actor_processes(class_name: str = "") -> list[psutil.Process]:
    """Find processes by title, which Ray sets to `ray::` and the actor's class name."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if " ".join(process.info["cmdline"] or []).startswith(f"ray::{class_name}")
    ]


def list_job_resources() -> set[str]:
    """List the actors, shared memory and temporary files that a job could leak."""
    titles = {" ".join(process.info["cmdline"]).strip() for process in find_actor_processes()}
    paths = {
        str(path)
        for host in (HEAD_HOST, FAILING_HOST)
        for directory in _get_temporary_directories()
        for path in Path(f"/proc/{_read_namespace_pid(host)}/root{directory}").iterdir()
    }
    return {title for title in titles if "IDLE" not in title and "Agent" not in title} | paths


@contextmanager
def simulate_host_loss() -> Iterator[None]:
    """Kill the processes of `FAILING_HOST`, and start an empty replacement after the block.

    Its network interface goes down first, so that no peer sees a connection close.
    """
    _run_on_host(FAILING_HOST, "ip", "link", "set", "eth0", "down")
    namespace_pid = _read_namespace_pid(FAILING_HOST)
    namespace = _read_network_namespace(namespace_pid)
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if process.pid != namespace_pid and _read_network_namespace(process.pid) == namespace:
                process.kill()
    try:
        yield
    finally:
        _restart_host(FAILING_HOST)


def _restart_host(host: int) -> None:
    _run_on_host(host, "find", *_get_temporary_directories(), "-mindepth", 1, "-delete")
    _run_on_host(host, "ip", "link", "set", "eth0", "up")
    _run_on_host(
        host,
        *("ray", "start", "--address", os.environ["RAY_ADDRESS"]),
        *("--node-ip-address", f"10.88.0.{host}", "--object-store-memory", 500_000_000),
        *("--num-cpus", os.environ.get("HOST_CPUS", 4)),
        *("--num-gpus", os.environ.get("HOST_GPUS", 0)),
    )


def _run_on_host(host: int, *command: object) -> None:
    arguments = [HOSTS_SCRIPT, "--on", str(host), *map(str, command)]
    subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _get_temporary_directories() -> tuple[str, str]:
    return "/dev/shm", os.environ["TMPDIR"]


def _read_namespace_pid(host: int) -> int:
    """Return the id of the process that keeps the namespaces of `host` alive."""
    return int(Path(f"/run/host{host}.pid").read_text())


def _read_network_namespace(pid: int) -> str:
    return os.readlink(f"/proc/{pid}/ns/net")
