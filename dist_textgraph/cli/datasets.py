"""The `datasets` command. It is separate from the others so that listing imports no settings."""

from argparse import Namespace

from dist_textgraph.datasets.catalog import DATASETS, DEFAULT_HOST, Dataset, select_datasets
from dist_textgraph.errors import InputError


def run_datasets(arguments: Namespace) -> None:
    """Download the named datasets to `--out`, or describe all datasets if none is named."""
    selected_datasets = select_datasets(arguments.names)
    if bool(selected_datasets) != bool(arguments.out):
        raise InputError(
            "downloading requires both dataset names and --out, as in: datasets mr r8 --out data"
        )
    if not selected_datasets:
        print("\n\n".join(_describe_dataset(name, dataset) for name, dataset in DATASETS.items()))
        return
    host = arguments.mirror or DEFAULT_HOST
    if not host.startswith(("https://", "http://", "file://")):
        raise InputError(f"--mirror {host}: expected an https://, http:// or file:// URL")

    # Imported here, because Arrow and fsspec would slow down the listing.
    from dist_textgraph.datasets.download import download_dataset
    from dist_textgraph.storage.path import StoragePath

    for name, dataset in selected_datasets.items():
        print(_describe_dataset(name, dataset), flush=True)
        output_path = StoragePath.from_url(arguments.out) / f"{name}.parquet"
        row_count = download_dataset(dataset, host, output_path)
        print(f"{output_path}: {row_count:,} rows", flush=True)


def _describe_dataset(name: str, dataset: Dataset) -> str:
    return (
        f"{name}: {dataset.description}, {dataset.row_count:,} rows "
        f"in {dataset.class_count} classes\n"
        f"  Made and labelled by  {dataset.credit}\n"
        f"  Fetched from          github.com/{dataset.directory.repository} "
        f"at {dataset.directory.commit[:7]}\n"
        f"  Terms                 {dataset.terms}"
    )
