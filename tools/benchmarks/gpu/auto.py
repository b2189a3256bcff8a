"""The whole `train` command with no setting, beside `--device cpu` and `--device cuda`.

Each command is a new process. numba's kernels are compiled beforehand, as both devices use them.
Triton's cache starts empty, so the first corpus has a row for the first use of a GPU.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch

from tools.benchmarks.context import LARGE_DOCUMENT_COUNT
from tools.benchmarks.processes import run_cli, run_python
from tools.benchmarks.tables import format_percent, print_header, print_row


def prepare_corpus(name: str, arguments: argparse.Namespace, work_directory: Path) -> Path:
    """Return the path of a corpus. The demo and the large corpus are generated first."""
    if name == "demo":
        run_python("tools/sample.py", path := work_directory / "demo.csv")
    elif name == "large":
        path = work_directory / "large"
        run_python(arguments.peers / "generate.py", path, "--documents", LARGE_DOCUMENT_COUNT)
    else:
        path = arguments.data.resolve() / f"{name}.parquet"
    return path


def measure_command(data_path: Path, flags: list[str], work_directory: Path) -> list[object]:
    """Train a new run, and return the cells that describe it."""
    with tempfile.TemporaryDirectory(dir=work_directory) as run_directory:
        environment = {"TRITON_CACHE_DIR": str(work_directory / "triton")}
        command = ("train", "--data", data_path, "--out", run_directory, *flags)
        command_seconds = run_cli(*command, env=environment).seconds
        metrics = json.loads(Path(run_directory, "metrics.json").read_text())
    return [
        "cuda" if "kernel_backend" in metrics else "cpu",
        command_seconds,
        metrics["seconds"]["train"],
        metrics["epochs"],
        format_percent([metrics["test"]["accuracy"]]),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has NAME.parquet files")
    parser.add_argument(
        "--peers", type=Path, help="has generate.py (default: peers/ beside --data)"
    )
    parser.add_argument(
        "--corpora", nargs="+", default=["demo", "large"], help="demo, large, or a NAME in --data"
    )
    arguments = parser.parse_args()
    arguments.peers = (arguments.peers or arguments.data.resolve().parent / "peers").resolve()
    if "large" in arguments.corpora and not (arguments.peers / "generate.py").exists():
        parser.error(f"--peers={arguments.peers} has no generate.py")
    return arguments


def main() -> None:
    arguments, has_gpu = parse_arguments(), torch.cuda.is_available()
    print(torch.cuda.get_device_name() if has_gpu else "CPU")
    print_header("Corpus", "Flags", "Device", "Command, s", "Training, s", "Epochs", "Accuracy")
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        demo_path = prepare_corpus("demo", arguments, work_directory)
        measure_command(demo_path, ["--device=cpu"], work_directory)  # compiles numba's kernels
        for index, name in enumerate(arguments.corpora):
            data_path = prepare_corpus(name, arguments, work_directory)
            variants = {"--device cpu": ["--device=cpu"]}
            if has_gpu and index == 0:
                variants["--device cuda, first use"] = ["--device=cuda"]
            if has_gpu:
                variants["--device cuda"] = ["--device=cuda"]
            for title, flags in (variants | {"none": []}).items():
                print_row(name, title, *measure_command(data_path, flags, work_directory))


if __name__ == "__main__":
    main()
