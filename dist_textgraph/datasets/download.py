"""Download a benchmark dataset, verify its checksums and convert it to one Parquet file."""

import hashlib
import logging
from http.client import HTTPException
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import pyarrow as pa
import pyarrow.parquet as pq

from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.reader import get_document_columns, read_source
from dist_textgraph.corpus.sources import find_sources
from dist_textgraph.datasets.catalog import Dataset, DatasetFile
from dist_textgraph.errors import JobError
from dist_textgraph.storage.path import StoragePath

SOCKET_TIMEOUT_SECONDS = 30
OUTPUT_SCHEMA = pa.schema(dict.fromkeys(["id", "text", "label", "split"], pa.string()))

log = logging.getLogger(__name__)


def download_dataset(dataset: Dataset, host: str, output_path: StoragePath) -> int:
    """Download `dataset` from `host`, write it to `output_path` and return its row count.

    `output_path` is not modified until every file has been verified and parsed.
    """
    output_path.parent.validate_directory()
    with TemporaryDirectory() as directory:
        for file in dataset.files:
            content = _fetch_file(dataset.directory.get_url(host, file.name), file)
            (StoragePath.from_url(directory) / file.name).write_bytes(content)
        table = _read_table(dataset, directory)
    with output_path.open_atomic_writer() as stream:
        pq.write_table(table, stream)
    return len(table)


def _fetch_file(url: str, file: DatasetFile) -> bytes:
    """Return the content at `url`, after verifying its size and checksum against `file`."""
    log.info("Fetching %s", url)
    try:
        with urlopen(url, timeout=SOCKET_TIMEOUT_SECONDS) as response:
            content = response.read(file.max_bytes + 1)
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise JobError(
            f"{url} cannot be fetched: {cause}. Pass --mirror URL to use another host"
        ) from error
    if len(content) > file.max_bytes:
        raise JobError(f"{url} is larger than {file.max_bytes:,} bytes, so it is the wrong file")
    blob_hash = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    if blob_hash != file.blob_hash:
        raise JobError(
            f"{url} is truncated or modified: its {len(content):,} bytes have the checksum "
            f"{blob_hash}, expected {file.blob_hash}"
        )
    return content


def _read_table(dataset: Dataset, directory: str) -> pa.Table:
    """Parse the files in `directory`, numbering rows without ids and naming numeric labels."""
    settings = DataSettings(format=dataset.format, encoding=dataset.encoding)
    columns = pa.Table.from_batches(
        batch
        for source in find_sources(directory, settings)
        for batch in read_source(source, get_document_columns(settings), settings)
    ).to_pydict()
    columns["id"] = [row_id or str(index) for index, row_id in enumerate(columns["id"])]
    columns["label"] = [dataset.label_names.get(label, label) for label in columns["label"]]
    return pa.table(columns, OUTPUT_SCHEMA)
