"""Run every GPU benchmark, each in its own process."""

import argparse
import subprocess
import sys

BENCHMARK_NAMES = ("textgcn", "maskgcn", "degraph", "auto")
USES_GENERATED_CORPORA = ("textgcn", "auto")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="has r8, ohsumed, mr and thucnews .parquet")
    parser.add_argument("--peers", help="has the speed peers and the corpus generator")
    arguments = parser.parse_args()
    for name in BENCHMARK_NAMES:
        command = [sys.executable, "-m", f"{__package__}.{name}", "--data", arguments.data]
        if arguments.peers and name in USES_GENERATED_CORPORA:
            command += ["--peers", arguments.peers]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
