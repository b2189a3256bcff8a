"""A path on any fsspec file system, with atomic writes and retries of transient errors."""

import errno
import json
import logging
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, TypeVar

import fsspec
import pyarrow as pa
import tenacity
from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel

from dist_textgraph.errors import InputError, JobError, NewerFormatError, StorageUnavailableError
from dist_textgraph.storage.url_root import UrlRoot, remove_password

Record = TypeVar("Record", bound=BaseModel)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

MAX_RETRY_DELAY_SECONDS = 10
TRANSIENT_ERRNOS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EIO,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.ENOTCONN,
}
TEMPORARY_SUFFIX = ".partial"  # of a hidden file that is still being written
TEMPORARY_FILE_PATTERN = re.compile(rf"\..+\.[0-9a-f]{{8}}{re.escape(TEMPORARY_SUFFIX)}")
OBJECT_STORE_PROTOCOLS = {"s3", "gs", "abfs", "memory"}
"""These have no directories, and replace a file only when its upload completes."""

log = logging.getLogger(__name__)


def _retry_transient_errors(
    method: Callable[Concatenate["StoragePath", Arguments], Result],
) -> Callable[Concatenate["StoragePath", Arguments], Result]:
    """Decorate a `StoragePath` method to run through `call_with_retry`."""

    @wraps(method)
    def wrapper(
        self: "StoragePath", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return self.call_with_retry(partial(method, self, *args, **kwargs))

    return wrapper


@dataclass(frozen=True)
class StoragePath:
    """The path of a file or directory.

    It is picklable, and local paths are absolute, so it can be sent to any worker.
    """

    fs: fsspec.AbstractFileSystem
    path: str
    timeout_seconds: float | None = field(default=None, compare=False)
    """How long to retry transient errors. None, for storage not yet validated, disables retries."""
    url_root: UrlRoot | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_url(cls, url: str | os.PathLike[str]) -> "StoragePath":
        """Parse a local path or an fsspec URL."""
        try:
            # Other processes write to the same directories, so cached listings would be stale.
            fs, path = fsspec.url_to_fs(os.fspath(url), use_listings_cache=False)
        except (ImportError, ValueError) as error:
            install_hint = ': pip install "dist-textgraph[s3]"' * ("s3fs" in str(error))
            message = f"{remove_password(os.fspath(url))}: {error}{install_hint}"
            raise InputError(message) from error
        return cls(fs, path, url_root=UrlRoot.from_url(os.fspath(url), path))

    def __truediv__(self, name: str) -> "StoragePath":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return remove_password(self.url)

    @property
    def url(self) -> str:
        """The argument of `from_url` that gives this path. It may contain a password."""
        if self.is_local:
            return self.path
        url = self.url_root and self.url_root.format_url(self.path)
        return url or self.fs.unstrip_protocol(self.path)

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def parent(self) -> "StoragePath":
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_object_store(self) -> bool:
        protocols = [self.fs.protocol] if isinstance(self.fs.protocol, str) else self.fs.protocol
        return not OBJECT_STORE_PROTOCOLS.isdisjoint(protocols)

    def is_same_file(self, other: "StoragePath") -> bool:
        """Return whether both paths are equal, or are links to one local file or directory."""
        if self.is_local and other.is_local:
            with suppress(OSError):
                return os.path.samefile(self.path, other.path)
        return self == other

    def with_timeout(self, timeout_seconds: float) -> "StoragePath":
        """Return a copy that retries transient errors, as do the paths derived from it."""
        return replace(self, timeout_seconds=timeout_seconds)

    def call_with_retry(self, operation: Callable[[], Result]) -> Result:
        """Call `operation`, retrying transient errors for `timeout_seconds`.

        Raises `StorageUnavailableError` when the timeout expires.
        """
        if self.timeout_seconds is None:
            return operation()

        def log_first_failure(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1 and state.outcome:
                cause = state.outcome.exception()
                log.warning(
                    "%s: %s. Trying again for up to %.0f s", self, cause, self.timeout_seconds
                )

        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception(self._is_transient_error),
                stop=tenacity.stop_after_delay(self.timeout_seconds),
                wait=tenacity.wait_exponential(0.25, max=MAX_RETRY_DELAY_SECONDS),
                before_sleep=log_first_failure,
            )(operation)
        except tenacity.RetryError as error:
            cause = error.last_attempt.exception()
            raise StorageUnavailableError(f"{self}: {cause}") from cause

    def _is_transient_error(self, error: BaseException) -> bool:
        if self.is_local:
            return isinstance(error, OSError) and error.errno in TRANSIENT_ERRNOS
        # Each remote file system has its own exception types, so list the permanent ones.
        permanent_errors = FileNotFoundError | ValueError | JobError
        return isinstance(error, Exception) and not isinstance(error, permanent_errors)

    @_retry_transient_errors
    def _get_entry_type(self) -> str | None:
        """Return fsspec's type of this path, such as `file`, or None if the path does not exist.

        fsspec's `exists` and `isdir` are avoided because they return False on any I/O error.
        """
        try:
            return self.fs.info(self.path)["type"]
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self._get_entry_type() is not None

    @_retry_transient_errors
    def list_directory(self) -> list[str]:
        """Return the sorted entry names, or an empty list if this is not a directory."""
        if self._get_entry_type() != "directory":
            return []
        return sorted(Path(path).name for path in self.fs.ls(self.path, detail=False))

    def list_numeric_suffixes(self, prefix: str) -> list[int]:
        """Return, in ascending order, each integer N for which an entry is named `{prefix}{N}`."""
        suffixes = (
            name.removeprefix(prefix) for name in self.list_directory() if name.startswith(prefix)
        )
        return sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())

    @_retry_transient_errors
    def remove(self) -> None:
        """Remove this file or directory tree, if it exists."""
        with suppress(FileNotFoundError):
            if self.is_local:
                self.fs.rm(self.path, recursive=True)
            else:  # a remote `rm` would interpret a name such as run[1] as a glob
                for path in self.fs.find(self.path):
                    self.fs.rm_file(path)

    def remove_if_empty(self) -> None:
        if self.is_local:  # an object store has no empty directories
            with suppress(OSError):
                os.rmdir(self.path)

    def validate_directory(self) -> None:
        """Raise `InputError` if this path is a file or is unreachable. It need not exist.

        Call this before any other access to a directory that the user specified.
        """
        try:
            is_file = self.fs.info(self.path)["type"] == "file"
        except FileNotFoundError:
            return
        except Exception as error:  # each file system has its own exception types
            raise InputError(f"{self} cannot be reached: {error}") from error
        if is_file:
            raise InputError(f"{self} is a file, where a directory is needed")

    @contextmanager
    def create_temporary_directory(self, prefix: str = ".scratch-") -> Iterator["StoragePath"]:
        """Yield a private subdirectory that every worker can access, and remove it on exit."""
        directory, existed = self / f"{prefix}{uuid.uuid4().hex[:12]}", self.exists()
        try:
            if self.is_local:  # owner-only, because it will contain a copy of the corpus
                Path(directory.path).mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise InputError(f"{self} cannot be written to: {error.strerror}") from error
        try:
            yield directory
        finally:
            with suppress(StorageUnavailableError):  # must not mask the original exception
                directory.with_timeout(0).remove()
            if not existed:
                self.remove_if_empty()

    @contextmanager
    def open_atomic_writer(self) -> Iterator[IO[bytes]]:
        """Open for writing. Readers see the previous file until the block exits without error."""
        if not self.is_local:
            # Closing an fsspec file publishes partial content on Azure, despite autocommit=False.
            with tempfile.TemporaryDirectory() as local_directory:
                local_path = os.path.join(local_directory, "upload")
                with open(local_path, "wb") as file:
                    yield file
                self._upload_file(local_path)
            return
        # fsspec's local commit copies from the temporary directory, which is not atomic.
        self._create_parent_directory()
        temporary_path = Path(self._make_temporary_sibling().path)
        try:
            with temporary_path.open("wb") as file:
                yield file
            temporary_path.replace(self.path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _upload_file(self, local_path: str) -> None:
        if self.is_object_store:
            self.fs.put_file(local_path, self.path)
            return
        self._create_parent_directory()
        temporary_file = self._make_temporary_sibling()
        try:
            self.fs.put_file(local_path, temporary_file.path)
            self.fs.mv(temporary_file.path, self.path)
        except BaseException:
            with suppress(Exception):  # must not mask the original exception
                self.fs.rm_file(temporary_file.path)
            raise

    def _make_temporary_sibling(self) -> "StoragePath":
        return self.parent / f".{self.name}.{uuid.uuid4().hex[:8]}{TEMPORARY_SUFFIX}"

    def _create_parent_directory(self) -> None:
        if not self.is_object_store:
            self.fs.makedirs(self.parent.path, exist_ok=True)

    @_retry_transient_errors
    def copy_to(self, target: "StoragePath") -> None:
        """Replace `target` atomically with a copy of this file."""
        with self.fs.open(self.path, "rb") as source, target.open_atomic_writer() as destination:
            shutil.copyfileobj(source, destination)

    def write_exclusive(self, content: bytes) -> None:
        """Create the file or raise `FileExistsError`, so only one concurrent writer succeeds."""
        self._create_parent_directory()
        file = self.fs.open(self.path, "xb")
        try:
            with file:
                file.write(content)
        except OSError:
            if self.is_local:  # remove the incomplete file that this call created
                self.remove()
            raise

    @_retry_transient_errors
    def sync_to_disk(self) -> None:
        """Flush this local file or directory tree with fsync. Uploads are already durable."""
        for path in self.fs.find(self.path) if self.is_local else ():
            with open(path, "rb") as file:
                os.fsync(file.fileno())

    @_retry_transient_errors
    def read_bytes(self) -> bytes:
        return self.fs.cat_file(self.path)

    @_retry_transient_errors
    def write_bytes(self, content: bytes) -> None:
        """Replace the file's content atomically."""
        if self.is_object_store:
            self.fs.pipe_file(self.path, content)
            return
        with self.open_atomic_writer() as file:
            file.write(content)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def read_versioned_json(self, record_type: type[Record], max_version: int) -> Record:
        """Read a JSON `record_type` whose `format_version` is at most `max_version`."""
        try:
            content = self.read_json()
            if content["format_version"] > max_version:
                raise NewerFormatError(
                    f"{self} was written by a newer dist-textgraph (format_version="
                    f"{content['format_version']}, expected at most {max_version}): "
                    "upgrade to use it"
                )
            return record_type.model_validate(content)
        except NewerFormatError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self} is damaged, or was not written by dist-textgraph: {error}"
            ) from error

    def write_json(self, value: Any) -> None:
        self.write_bytes(f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode())

    def read_batch(self, index: int = 0) -> pa.RecordBatch:
        return self.read_batches([index])[0]

    @_retry_transient_errors
    def read_batches(self, indices: Sequence[int]) -> list[pa.RecordBatch]:
        """Read the record batches at `indices` of an Arrow file, memory-mapped if it is local."""
        source = (
            pa.memory_map(self.path)
            if self.is_local
            else self.fs.open(self.path, "rb", cache_type="none")
        )
        with source:
            return list(map(pa.ipc.open_file(source).get_batch, indices))

    @_retry_transient_errors
    def write_batches(self, *batches: pa.RecordBatch) -> None:
        """Write `batches` atomically as one Arrow file."""
        with self.open_atomic_writer() as file, pa.ipc.new_file(file, batches[0].schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
