"""Conversion of Ray's errors to this package's, and reliable termination of actors."""

from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayError, RayTaskError

from dist_textgraph.cluster.ray_compat import ping_actor
from dist_textgraph.errors import InputError, JobError

KILL_TIMEOUT_SECONDS = 10


class WorkerDiedError(JobError):
    """A process died or became unreachable, as opposed to raising an exception. Retryable."""


def kill_actors(*actors: Any) -> None:
    """Kill `actors`, and keep their handles until they are dead.

    Dropping a handle starts a graceful exit, which often precedes the kill and can hang
    (ray#52322).
    """
    for actor in actors:
        ray.kill(actor)
    for actor in actors:
        with suppress(RayError):
            while True:
                ray.get(ping_actor(actor), timeout=KILL_TIMEOUT_SECONDS)


def get_remote_result(
    object_ref: Any, process_name: str, timeout_seconds: float | None = None
) -> Any:
    """Return the result of a remote call. Errors refer to its process as `process_name`."""
    try:
        return ray.get(object_ref, timeout=timeout_seconds)
    except GetTimeoutError:
        raise JobError(f"{process_name} did not respond within {timeout_seconds:.0f} s") from None
    except RayError as error:
        raise convert_ray_error(error, process_name) from None


def convert_ray_error(error: RayError, process_name: str) -> BaseException:
    """Return the exception that the remote code raised, or else a `WorkerDiedError`."""
    if isinstance(error, RayTaskError):
        if isinstance(error.cause, InputError | JobError):
            return error.cause
        return error.as_instanceof_cause()  # its message includes the remote traceback
    if isinstance(error, OutOfMemoryError):
        return WorkerDiedError(f"{process_name} was killed because its host ran out of memory")
    return WorkerDiedError(f"{process_name} died")
