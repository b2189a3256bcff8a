"""python -m tools.benchmarks NAME...: print each named benchmark as a Markdown table."""

import argparse
from pathlib import Path
from pkgutil import resolve_name

from tools.benchmarks.context import BenchmarkContext, create_shared_directory
from tools.benchmarks.processes import PROJECT_ROOT

BENCHMARKS = {
    "wide": "all_models:measure_all",
    "wide-commands": "all_models:measure_commands",
    "wide-python-http": "all_models:measure_python_and_http",
    "wide-jobs": "all_models:measure_ray_jobs",
    "roofline": "roofline:measure_sparse_product",
    "limits": "limits:measure_limits",
    "epoch": "speed:measure_epoch",
    "build": "speed:measure_build",
    "command": "speed:measure_ohsumed_command",
    "command-large": "speed:measure_large_command",
    "start": "speed:measure_startup",
    "accuracy": "accuracy:measure_transductive_accuracy",
    "unseen": "accuracy:measure_inductive_accuracy",
    "linear": "accuracy:measure_linear_accuracy",
    "auto": "auto:measure_transductive_accuracy",
    "auto-unseen": "auto:measure_inductive_accuracy",
    "auto-few": "auto:measure_few_shot_accuracy",
    "auto-time": "auto:measure_job_time",
    "explain": "explanation:measure_word_deletion",
    "serve": "serving:measure_latency",
    "checkpoints": "overhead:measure_checkpoint_and_scrape_time",
    "workers": "scale:measure_workers_60k",
    "workers-200k": "scale:measure_workers_200k",
    "million": "scale:measure_million_documents",
    "sampled-r8": "sampled:measure_r8",
    "sampled-ohsumed": "sampled:measure_ohsumed",
    "traffic": "sampled:measure_traffic",
    "poi-accuracy": "places:measure_accuracy",
    "poi-epoch": "places:measure_epoch",
    "poi-scale": "places:measure_scaling",
    "poi-phoenix": "places:measure_phoenix",
    "poi-sampled": "sampled:measure_places",
    "degraph-epoch": "degraph_speed:measure_epoch",
    "degraph-step": "degraph_speed:measure_step",
    "degraph-mr": "degraph:measure_fine_tuned_accuracy",
    "degraph-roberta": "degraph:measure_roberta_accuracy",
    "degraph-frozen": "degraph:measure_frozen_accuracy",
    "degraph-hosts": "degraph:measure_two_hosts",
    "maskgcn": "maskgcn:measure_accuracy",
    "maskgcn-ablations": "maskgcn:measure_ablations",
    "maskgcn-epoch": "maskgcn:measure_epoch",
    "maskgcn-workers": "maskgcn:measure_workers",
    "maskgcn-hosts": "maskgcn:measure_two_hosts",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument(
        "--reference-directory",
        type=Path,
        default=PROJECT_ROOT.parent / "shared",
        help="contains the corpora in data/ and the peer implementations in peers/",
    )
    parser.add_argument("--repeats", type=int, default=3, help="repetitions of each timing")
    parser.add_argument("--seeds", type=int, default=5, help="seeds of each accuracy")
    parser.add_argument("--work", type=Path, help="keep graphs and runs here, and reuse them")
    return parser.parse_args()


def run_benchmarks(arguments: argparse.Namespace) -> None:
    for name in arguments.names:
        with create_shared_directory() as temporary_directory:
            directory = arguments.work.resolve() / name if arguments.work else temporary_directory
            directory.mkdir(parents=True, exist_ok=True)
            benchmark = BenchmarkContext(
                arguments.reference_directory.resolve(),
                directory,
                arguments.repeats,
                arguments.seeds,
            )
            resolve_name(f"tools.benchmarks.{BENCHMARKS[name]}")(benchmark)


if __name__ == "__main__":
    run_benchmarks(parse_arguments())
