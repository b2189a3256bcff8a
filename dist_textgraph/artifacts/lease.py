"""`Lease`: mutual exclusion of the jobs that write to one run directory.

A job exclusively creates the file `.lease-N`, where N is one more than the highest existing
generation, and rewrites it every few seconds. Creation is atomic, so only one of several jobs can
replace a dead owner. Clocks are never compared between hosts: a lease expires when a waiting job
has observed no change to it for `EXPIRY_SECONDS`.
"""

import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

import psutil

from dist_textgraph.errors import InputError, JobError
from dist_textgraph.storage.path import StoragePath

HEARTBEAT_SECONDS = 2
EXPIRY_SECONDS = 30
POLL_SECONDS = 0.25
FILE_NAME_PREFIX = ".lease-"

log = logging.getLogger(__name__)


class Lease:
    """File systems share no exception class, so best-effort calls suppress `Exception`."""

    def __init__(self, directory: StoragePath) -> None:
        self.directory, self.is_lost, self._released = directory, False, threading.Event()
        self.owner = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "processes": _get_pid_namespace_id(),
            "job": uuid.uuid4().hex,
        }

    @contextmanager
    def acquire(self) -> Iterator["Lease"]:
        """Hold the lease during the block, or raise `InputError` if a running job holds it."""
        directory_existed = self.directory.exists()
        self._create_lease_file()
        self._verification_time = time.time()
        heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)
        heartbeat_thread.start()
        try:
            yield self
        finally:
            self._released.set()
            heartbeat_thread.join()
            with suppress(Exception):  # a lease that is not removed expires
                if self._is_current_owner():
                    self._path.remove()
            if not directory_existed:
                self.directory.remove_if_empty()

    def raise_if_lost(self) -> None:
        # The process may have been suspended, together with its heartbeat thread.
        if time.time() - self._verification_time > EXPIRY_SECONDS / 2:
            self._verify_ownership()
        if self.is_lost:
            raise JobError(f"another job has taken over {self.directory}, so this job has stopped")

    def _create_lease_file(self) -> None:
        while True:
            generations = self._list_generations()
            try:
                if generations:
                    self._wait_for_expiry(self._get_lease_path(generations[-1]))
                self._path = self._get_lease_path(max(generations, default=0) + 1)
                self._path.write_exclusive(json.dumps(self.owner).encode())
                break
            except OSError as error:
                # S3 reports a lost race with several errors, so detect one by the changed listing.
                if self._list_generations() == generations:
                    raise InputError(f"{self.directory} cannot be written to: {error}") from error
        for generation in generations:
            self._get_lease_path(generation).remove()

    def _wait_for_expiry(self, path: StoragePath) -> None:
        initial_content = path.read_bytes()
        owner = _parse_owner(initial_content)
        if owner.get("processes") == self.owner["processes"] and not _is_running(owner["pid"]):
            return
        process_name = f"process {owner.get('pid')} on {owner.get('host')}"
        log.info("Waiting up to %d s for the lease of %s to expire", EXPIRY_SECONDS, process_name)
        deadline = time.monotonic() + EXPIRY_SECONDS
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if path.read_bytes() != initial_content:
                raise InputError(f"{self.directory} is in use by another job, {process_name}")

    def _send_heartbeats(self) -> None:
        for heartbeat_number in count(1):
            if self._released.wait(HEARTBEAT_SECONDS):
                return
            if self._verify_ownership():
                with suppress(Exception):
                    self._path.write_json(self.owner | {"beat": heartbeat_number})

    def _verify_ownership(self) -> bool:
        """Update `is_lost`, and return whether storage confirms that this job is the owner."""
        is_owner = False
        with suppress(Exception):  # an outage does not lose the lease: it blocks other jobs too
            is_owner = not self.is_lost and self._is_current_owner()
            self.is_lost = not is_owner
        self._verification_time = time.time()
        return is_owner

    def _is_current_owner(self) -> bool:
        try:
            is_owner = _parse_owner(self._path.read_bytes()).get("job") == self.owner["job"]
        except FileNotFoundError:
            return False
        return is_owner and self._get_lease_path(self._list_generations()[-1]) == self._path

    def _list_generations(self) -> list[int]:
        return self.directory.list_numeric_suffixes(FILE_NAME_PREFIX)

    def _get_lease_path(self, generation: int) -> StoragePath:
        return self.directory / f"{FILE_NAME_PREFIX}{generation}"


def _parse_owner(content: bytes) -> dict[str, Any]:
    """Return an empty dictionary if the owner died between creating and writing the file."""
    with suppress(ValueError):
        return json.loads(content)
    return {}


def _get_pid_namespace_id() -> str:
    """Return a string that two processes share only if each can look up the other's pid."""
    namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {namespace}"


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
