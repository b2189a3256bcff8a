"""tools/hosts.sh 2 python -m tools.faults [--seed N] [MODEL[:FAULT,...]]...

Each run must finish, leak no resources, and match a reference run without faults.
"""

import argparse
import random
import sys
import time
from pathlib import Path

from tests.support.corpora import (
    SMALL_MASKGCN_OVERRIDES,
    generate_labeled_tickets,
    read_predictions,
    write_parquet,
)
from tests.support.encoders import get_degraph_overrides, save_tiny_deberta
from tools.benchmarks.context import create_shared_directory
from tools.benchmarks.runs import read_metrics
from tools.benchmarks.tables import print_header, print_row
from tools.faults.cluster import list_job_resources
from tools.faults.job import Job

CASES = [
    "textgcn:build actor,trainer,driver,SIGTERM,host,controller",
    "auto:trainer,driver to 3,SIGTERM to 1",
    "poi-sampled:build actor,graph server,trainer,host,graph server,driver to 3",
    "degraph:refresh actor,trainer,driver,SIGTERM,refresh actor",
    "degraph-sampled:graph server,refresh actor,host,SIGTERM to 1",
    "maskgcn:build actor,trainer,host,driver,SIGTERM",
    "maskgcn:driver to 3,driver to 1",
    "linear:build actor,trainer",
]
COMMON_OVERRIDES = {
    "execution.checkpoint_seconds": 0.001,  # so that many faults occur during a checkpoint
    "execution.device": "cpu",
    "execution.threads": 1,
    "execution.retries": 10,
    "model.baseline": False,
    "train.patience": 1000,
    "train.solved_loss": 0,
}
SAMPLED_OVERRIDES = {"train.engine": "sampled"}
DOCUMENT_COUNT, MAX_CHECKPOINTS_BETWEEN_FAULTS, CLEANUP_TIMEOUT_SECONDS = 3000, 12, 20
# Allowed accuracy differences in points, after a change of worker count and with sampling.
RESIZED_TOLERANCE, SAMPLED_TOLERANCE = 0.3, 1


def get_model_overrides(model: str, directory: Path) -> dict[str, object]:
    if model.startswith("degraph"):
        overrides = get_degraph_overrides(save_tiny_deberta(directory / "encoder")) | {
            "refresh.actors": 1,
            "train.batch_size": 64,
            "encoder.warmup_epochs": 0,
            "encoder.max_tokens": 48,
        }
        if "sampled" in model:
            overrides |= SAMPLED_OVERRIDES | {"refresh.mode": "overlapped"}
        return overrides
    poi_overrides = {"model.name": "poi", "train.epochs": 25, "train.batch_size": 256}
    return {
        "textgcn": {"model.name": "textgcn", "train.epochs": 100},
        "poi-sampled": SAMPLED_OVERRIDES | poi_overrides,
        "maskgcn": SMALL_MASKGCN_OVERRIDES | {"train.epochs": 4, "train.batch_size": 64},
        "auto": {"model.name": "auto", "train.epochs": 100},
        "linear": {"model.name": "linear"},
    }[model]


def read_accuracy_percent(run_directory: Path) -> float:
    return 100 * read_metrics(run_directory)["test"]["accuracy"]


def list_relative_paths(directory: Path) -> set[str]:
    return {str(path.relative_to(directory)) for path in directory.rglob("*")}


def find_leaked_resources(initial_resources: set[str]) -> set[str]:
    """Wait for asynchronous cleanup, and return the new resources that remain."""
    deadline = time.monotonic() + CLEANUP_TIMEOUT_SECONDS
    while (leaks := list_job_resources() - initial_resources) and time.monotonic() < deadline:
        time.sleep(0.2)
    return leaks


def run_case(case: str, index: int, seed: int, directory: Path) -> bool:
    """Inject the faults of `MODEL:FAULT,...` into one run, and return whether it passed."""
    model, _, fault_list = case.partition(":")
    faults = fault_list.split(",")
    reference_directory, run_directory = directory / model, directory / f"{model}-{index}"
    overrides = COMMON_OVERRIDES | get_model_overrides(model, directory)
    overrides["data.path"] = directory / "data.parquet"
    if not reference_directory.exists():
        reference_overrides = overrides | {"execution.checkpoint_seconds": "null"}
        Job(reference_directory, reference_overrides).wait_for_completion()

    initial_resources, rng = list_job_resources(), random.Random(f"{seed} {case}")
    job = Job(run_directory, overrides)
    for fault in faults:
        job.inject_fault(fault, rng, 1 if model == "linear" else MAX_CHECKPOINTS_BETWEEN_FAULTS)
    job.wait_for_completion()

    is_equal = read_predictions(run_directory) == read_predictions(reference_directory)
    difference = read_accuracy_percent(run_directory) - read_accuracy_percent(reference_directory)
    leaks = find_leaked_resources(initial_resources)
    leaks |= list_relative_paths(run_directory) ^ list_relative_paths(reference_directory)
    comparison = "Equal" if is_equal else f"{difference:+.2f} points"
    print_row(model, ", ".join(faults), comparison, leaks or "Nothing")
    if "sampled" in model:
        return not leaks and abs(difference) <= SAMPLED_TOLERANCE
    return not leaks and (abs(difference) <= RESIZED_TOLERANCE if " to " in case else is_equal)


def run_cases(cases: list[str], seed: int) -> bool:
    """Run every case, even after a failure, and return whether all passed."""
    with create_shared_directory() as directory:
        write_parquet(directory / "data.parquet", generate_labeled_tickets(DOCUMENT_COUNT))
        print_header("Model", "Faults", "Against a run without faults", "Leaked")
        results = [run_case(case, index, seed, directory) for index, case in enumerate(cases)]
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.exit(0 if run_cases(arguments.cases, arguments.seed) else 1)
