"""Write input files in every format, and read them back through the corpus reader."""

import csv
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.ingest import ingest_corpus
from dist_textgraph.corpus.places import get_corpus_columns
from dist_textgraph.corpus.reader import clear_unlabeled_rows, get_document_columns, read_source
from dist_textgraph.corpus.sources import find_sources
from dist_textgraph.distributed.executor import LocalExecutor
from dist_textgraph.storage.path import StoragePath

NATIVE_SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "native"
requires_native_samples = pytest.mark.skipif(
    not NATIVE_SAMPLES.is_dir(), reason="the benchmark corpora are absent"
)

TABLE_SUFFIXES = ["parquet", "csv", "tsv", "jsonl", "xlsx"]
HEADER = ("id", "text", "label", "split")
ROWS = [
    ("001", "Café, très bon", "pos", "train"),
    ("002", '"No", he said;\ttwice', "neg", "val"),
    ("003", "two\nlines", "pos", "test"),
    ("NA", "", "007", "train"),
    ("1e3", "中文 null", None, None),
]


def write_table(path, rows=ROWS, header=HEADER):
    """Write `rows` in the format that the suffix of `path` implies, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        columns = {name: [row[index] for row in rows] for index, name in enumerate(header)}
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in [header, *rows]:
            workbook.active.append(row)
        workbook.save(path)
    elif path.suffix == ".jsonl":
        records = (dict(zip(header, row, strict=True)) for row in rows)
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    else:
        dialect = "excel-tab" if path.suffix == ".tsv" else "excel"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, dialect).writerows([header, *rows])
    return path


def write_file(path, content):
    """Write a string (as UTF-8) or bytes, creating parent directories, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_csv_files(root, *names):
    """Write a CSV file for each relative path in `names`, whose only text is that path."""
    for name in names:
        write_file(root / name, f"text\n{name}\n")


def write_documents(root, *names):
    """Write the text "in NAME" to each relative path in `names`."""
    for name in names:
        write_file(root / name, f"in {name}")


def create_zip(content, member_names=("inner",)):
    """Return the bytes of a zip archive in which every member has `content`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in member_names:
            archive.writestr(name, content)
    return buffer.getvalue()


def read_batches(path, **overrides):
    """Return the Arrow batches of `path`. `overrides` are fields of `DataSettings`."""
    settings = DataSettings(**overrides)
    columns = get_document_columns(settings)
    return [
        clear_unlabeled_rows(batch)
        for source in find_sources(str(path), settings)
        for batch in read_source(source, columns, settings)
    ]


def read_rows(path, **overrides):
    """Return an (id, text, label, split) tuple for each row."""
    batches = read_batches(path, **overrides)
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def read_texts(path, **overrides):
    return [text for _, text, _, _ in read_rows(path, **overrides)]


def read_labeled_texts(path, **overrides):
    return [(text, label) for _, text, label, _ in read_rows(path, **overrides)]


def ingest_documents(tmp_path, known_classes=(), **overrides):
    settings = DataSettings(**overrides)
    scratch_directory, executor = (
        StoragePath.from_url(tmp_path / ".scratch"),
        LocalExecutor("cpu", 2, 0),
    )
    columns = get_document_columns(settings)
    return ingest_corpus(settings, columns, scratch_directory, executor, known_classes)


def read_corpus_column(corpus, name):
    return [value for shard in corpus.shards for value in shard.read_rows()[name].to_pylist()]


def ingest_places(tmp_path, **overrides):
    """Ingest a table of places, and return its columns as lists."""
    settings = DataSettings(**{key: str(value) for key, value in overrides.items()})
    columns = get_corpus_columns(settings, needs_names=True)
    scratch_directory = StoragePath.from_url(tmp_path / "scratch")
    corpus = ingest_corpus(settings, columns, scratch_directory, LocalExecutor("cpu", 2, 0))
    return pa.concat_batches([shard.read_rows() for shard in corpus.shards]).to_pydict()
