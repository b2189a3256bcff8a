"""The `dist-textgraph` command. Slow imports are deferred until the arguments are parsed."""

import atexit
import gc
import io
import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from dist_textgraph.cli.arguments import create_parser
from dist_textgraph.cli.terminal import EscapingFormatter, escape_controls
from dist_textgraph.errors import InputError, JobError


def run(*command: str) -> int:
    """Run `main` as the process's entry point, with `command` prepended to the arguments.

    Garbage collection is reduced: scanning the imported libraries' objects would add a second.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    return main([*command, *sys.argv[1:]])


def main(argv: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    arguments = create_parser().parse_args(argv)
    _configure_output(arguments.quiet)
    # A scheduler's SIGTERM triggers the same cleanup as Ctrl-C.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _dispatch_command(arguments)
    except InputError as error:
        return _report_error(str(error), exit_status=2)
    except (JobError, OSError) as error:
        return _report_error(str(error))
    except MemoryError as error:
        return _report_error(f"out of memory. {error}")
    except KeyboardInterrupt:
        return _report_error("interrupted")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _configure_output(is_quiet: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not encode a label
    logger = logging.getLogger("dist_textgraph")
    handler = logging.StreamHandler()
    handler.setFormatter(EscapingFormatter())
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.WARNING if is_quiet else logging.INFO)


def _dispatch_command(arguments: Namespace) -> None:
    if arguments.command == "datasets":
        from dist_textgraph.cli.datasets import run_datasets

        run_datasets(arguments)
    else:
        from dist_textgraph.cli.commands import COMMANDS

        COMMANDS[arguments.command](arguments)


def _report_error(message: str, exit_status: int = 1) -> int:
    print(f"error: {escape_controls(message)}", file=sys.stderr)
    return exit_status
