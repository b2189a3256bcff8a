import re
import subprocess
import sys
from pathlib import Path

from dist_textgraph.datasets.catalog import DATASETS


def test_listing_shows_credit_and_terms_without_slow_or_network_imports():
    command = [sys.executable, "-X", "importtime", "-m", "dist_textgraph", "datasets"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported_modules & {"numpy", "pyarrow", "pydantic", "torch", "socket"}
    for (name, dataset), entry in zip(DATASETS.items(), result.stdout.split("\n\n"), strict=True):
        row_count, repository = f"{dataset.row_count:,}", dataset.directory.repository
        for expected in (name, row_count, dataset.credit, repository, dataset.terms):
            assert expected in entry


def test_every_dataset_is_pinned_and_documented():
    page = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text()
    for name, dataset in DATASETS.items():
        for git_hash in (dataset.directory.commit, *(file.blob_hash for file in dataset.files)):
            assert re.fullmatch("[0-9a-f]{40}", git_hash)
        assert f"| `{name}` | {dataset.row_count:,} | {dataset.class_count} |" in page
        assert dataset.directory.commit in page
