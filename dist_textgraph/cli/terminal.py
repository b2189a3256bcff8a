"""Prints text that may contain a corpus's labels, words or ids, without its control characters."""

import logging
import os
import re
import sys

# C0 and C1 controls other than the newline, line separators, and bidirectional overrides.
_CONTROL_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    r"""Replace each character that a terminal would interpret with `\uXXXX`.

    JSON has the same escape, so a JSON document keeps its value.
    """
    return _CONTROL_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_result(text: str) -> None:
    try:
        print(escape_controls(text), flush=True)
    except BrokenPipeError:  # a reader such as `head` has exited, so the final flush would fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


class EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record))
