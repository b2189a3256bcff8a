"""Run Python programs and the project's commands in new processes, and measure them."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT_ROOT = Path(__file__).parents[2]

# A child inherits its parent's peak resident size, so a small launcher is its direct parent.
_LAUNCHER_PROGRAM = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(time.perf_counter() - start_time, peak_mb)
"""


@dataclass(frozen=True)
class ProcessResult:
    stdout: str
    seconds: float
    peak_mb: int

    @property
    def json_output(self) -> Any:
        """The last line of `stdout`, parsed."""
        return json.loads(self.stdout.splitlines()[-1])


def run_python(*arguments: object, env: Mapping[str, str] | None = None) -> ProcessResult:
    """Run the interpreter in the project root, with `env` added to the environment."""
    command = [sys.executable, "-c", _LAUNCHER_PROGRAM, sys.executable, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    output = subprocess.check_output(command, text=True, cwd=PROJECT_ROOT, env=environment)
    stdout, _, last_line = output.rstrip().rpartition("\n")
    seconds, peak_mb = map(float, last_line.split())
    return ProcessResult(stdout, seconds, round(peak_mb))


def run_cli(*arguments: object, env: Mapping[str, str] | None = None) -> ProcessResult:
    return run_python("-m", "dist_textgraph", *arguments, "--quiet", env=env)


def format_cli_command(*arguments: object) -> list[str]:
    """Return the argument vector of a command, for callers that manage the process."""
    return [sys.executable, "-m", "dist_textgraph", *map(str, arguments), "--quiet"]


def submit_training_job(*arguments: object) -> None:
    """Run `train` as a Ray job on the cluster that this process runs in."""
    command = ["ray", "job", "submit", "--", sys.executable, "-m", "dist_textgraph.train"]
    subprocess.run([*command, *map(str, arguments)], check=True, stdout=sys.stderr)


def format_set_flags(overrides: Mapping[str, object]) -> list[str]:
    return [f"--set={key}={value}" for key, value in overrides.items()]
