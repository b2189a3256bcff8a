"""Exceptions that the command line reports as a message instead of a traceback."""


class InputError(ValueError):
    """The user's data or settings are invalid. The exit status is 2."""


class NewerFormatError(InputError):
    """A file's `format_version` is newer than this release supports."""


class JobError(Exception):
    """The job failed for a known cause other than invalid input. The exit status is 1."""


class StorageUnavailableError(JobError):
    """Storage that was working stayed full or unreachable until the retry timeout."""


class JobInterruptedError(JobError):
    """The job stopped on request, in a state from which the same command resumes it."""
