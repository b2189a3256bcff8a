"""A Ray cluster of network-namespace hosts, from `tools/hosts.sh`, for tests to run commands on."""

import inspect
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

PROJECT_ROOT = Path(__file__).parents[2]
HOSTS_SCRIPT = PROJECT_ROOT / "tools" / "hosts.sh"


class HostCluster:
    """Hosts are numbered from 1, the head. Commands start in the project's root."""

    def __init__(self, host_count, namespace_process):
        self.addresses = [f"10.88.0.{host}" for host in range(1, host_count + 1)]
        self.environment = namespace_process.environ()
        self.no_ray_environment = {
            name: None for name in self.environment if name.startswith("RAY_")
        }
        """As `env`, this makes a command start a private Ray."""
        self._namespace_process = namespace_process

    def start_process(self, *command, host=1, env=None, **options):
        """Return a `Popen` in a new process group. A variable set to None in `env` is unset."""
        nsenter_command = [
            "nsenter",
            f"--target={self._namespace_process.pid}",
            "--net",
            "--mount",
            "--pid",
        ]
        variables = self.environment | (env or {})
        return subprocess.Popen(
            [
                *nsenter_command,
                f"--wd={PROJECT_ROOT}",
                HOSTS_SCRIPT,
                "--on",
                str(host),
                *map(str, command),
            ],
            env={name: value for name, value in variables.items() if value is not None},
            text=True,
            start_new_session=True,
            # A shell starts background commands with Ctrl-C ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def run_command(self, *command, timeout=180, **options):
        process = self.start_process(*command, **options)
        stdout, stderr = process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def submit_job(self, *command, **options):
        """Run a command as a Ray job. Its stderr is merged into stdout."""
        return self.run_command("ray", "job", "submit", "--", *command, **options)

    def start_function(self, function, *arguments, command_prefix=(), **options):
        """Call a module-level function in a new interpreter. A `command_prefix` is, say, strace."""
        module = ".".join(
            Path(inspect.getfile(function)).relative_to(PROJECT_ROOT).with_suffix("").parts
        )
        code = f"import {module}; {module}.{function.__name__}(*{arguments!r})"
        return self.start_process(*command_prefix, sys.executable, "-c", code, **options)

    def assert_runs_cleanly(self, function, *arguments, **options):
        """Call `function`, and assert that it succeeds, prints nothing and leaks nothing."""
        with self.assert_no_leaks():
            process = self.start_function(function, *arguments, **options)
            output = "".join(process.communicate(timeout=180))
            assert (process.returncode, output) == (0, ""), output

    def list_job_resources(self):
        """List what a job could leak: Ray actors, ports, temporary files, shared memory."""
        script = (
            "ps -eo pid,args | grep ' [r]ay::' | grep -v -e IDLE -e Agent;"
            "ss -Hltnp | grep -e '\"ray::' -e '\"python' | grep -v -e IDLE -e Dashboard;"
            # Importing torch's optimizers creates one torchinductor directory per user.
            "find /dev/shm $TMPDIR -mindepth 1 -maxdepth 1 ! -name 'torchinductor_*'"
        )
        return {
            (address, " ".join(line.split()))
            for host, address in enumerate(self.addresses, 1)
            for line in self.run_command("sh", "-c", script, host=host).stdout.splitlines()
        }

    @contextmanager
    def assert_no_leaks(self):
        initial_resources = self.list_job_resources()
        yield
        deadline = time.monotonic() + 10
        while (
            leaked_resources := self.list_job_resources() - initial_resources
        ) and time.monotonic() < deadline:
            time.sleep(0.2)
        assert not leaked_resources, leaked_resources


@contextmanager
def start_ray_hosts(host_count, cpu_count=4, gpu_count=0, pin_cores=False):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("network namespaces need root on Linux")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(PROJECT_ROOT),
        "HOST_CPUS": str(cpu_count),
        "HOST_GPUS": str(gpu_count),
        "HOST_PIN": "1" if pin_cores else "",
    }
    # The cluster runs until `cat` reads the end of its input, so it exits with this process.
    command = [HOSTS_SCRIPT, str(host_count), "sh", "-c", "echo up; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, cwd=PROJECT_ROOT, **pipes) as script:
        assert script.stdout.readline() == b"up\n", "the hosts did not start"
        (init_process,) = psutil.Process(script.pid).children()[0].children()
        namespace_process = max(
            init_process.children(), key=lambda child: child.name() in ("sh", "cat")
        )
        yield HostCluster(host_count, namespace_process)
