"""Runs a program in a child process, under limits on CPU time and resident memory."""

import subprocess
import sys

LIMITED_PROGRAM = """
import resource
{setup}
def read_peak_mb():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024

baseline_mb = read_peak_mb()
used_seconds = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 1
resource.setrlimit(resource.RLIMIT_CPU, (used_seconds + {cpu_seconds},) * 2)
{program}
assert read_peak_mb() - baseline_mb < {memory_mb}, read_peak_mb() - baseline_mb
"""


def run_with_limits(setup, program, cpu_seconds, memory_mb):
    """Run `setup` and then `program`, to which the limits apply. Return the standard output."""
    source = LIMITED_PROGRAM.format(
        setup=setup, program=program, cpu_seconds=cpu_seconds, memory_mb=memory_mb
    )
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
