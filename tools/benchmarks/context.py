"""`BenchmarkContext`: the corpora, peers and working directory of one benchmark."""

import importlib.util
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from dist_textgraph.config.file import read_config
from tools.benchmarks.processes import PROJECT_ROOT, run_python

CONFIG_DIRECTORY = PROJECT_ROOT / "configs"
CHINESE_CORPORA = ("thucnews", "toutiao")
LARGE_DOCUMENT_COUNT = 60_000
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class BenchmarkContext:
    reference_directory: Path
    """Contains `data/`, `peers/peers.py` and `peers/generate.py`."""

    work_directory: Path
    repeat_count: int
    seed_count: int

    @property
    def peers_script(self) -> Path:
        return self.reference_directory / "peers" / "peers.py"

    @property
    def generator_script(self) -> Path:
        return self.reference_directory / "peers" / "generate.py"

    @cached_property
    def peers_module(self) -> ModuleType:
        spec = importlib.util.spec_from_file_location("peers", self.peers_script)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def get_corpus_path(self, name: str) -> Path:
        if name == "large":
            return self.generate_corpus(LARGE_DOCUMENT_COUNT)
        return self.reference_directory / "data" / f"{name}.parquet"

    def generate_corpus(self, document_count: int) -> Path:
        """Return the directory of a synthetic corpus, which is written on first use."""
        directory = self.work_directory / f"generated-{document_count}"
        if not directory.exists():
            run_python(self.generator_script, directory, "--documents", document_count)
        return directory

    def get_textgcn_overrides(self, corpus_name: str) -> dict[str, Any]:
        """Return the TextGCN paper's settings for a corpus."""
        config = read_named_config("textgcn-mr") if corpus_name == "mr" else {}
        data_path = str(self.get_corpus_path(corpus_name))
        return config | {"model.name": "textgcn", "data.path": data_path}

    def get_places_overrides(self) -> dict[str, Any]:
        directory = self.reference_directory / "data" / "places"
        return {
            "model.name": "poi",
            "data.path": str(directory / "places.parquet"),
            "data.reviews_path": str(directory / "reviews.parquet"),
        }


def read_named_config(name: str) -> dict[str, Any]:
    return read_config(str(CONFIG_DIRECTORY / f"{name}.yaml"))


@contextmanager
def create_shared_directory() -> Iterator[Path]:
    """Create a temporary directory in runs/, since each host of hosts.sh has a private TMPDIR."""
    parent_directory = PROJECT_ROOT / "runs"
    parent_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        yield Path(directory)
