"""Patches that let DGL 2.1 import with a current torch and run inside Ray's workers."""

import os
import sys
import time
from functools import cache
from importlib import metadata
from types import ModuleType, SimpleNamespace
from typing import Any

from dist_textgraph.errors import InputError

DGL_VERSION = "2.1.0"


def require_dgl() -> None:
    """Raise `InputError` unless `DGL_VERSION` is installed. Importing DGL would take seconds."""
    try:
        installed_version = metadata.version("dgl")
    except metadata.PackageNotFoundError:
        installed_version = "none"
    if installed_version.partition("+")[0] != DGL_VERSION:
        error_hint = 'pip install "dist-textgraph[cluster]"'
        if sys.platform != "linux" or sys.version_info >= (3, 13):
            error_hint = (
                "it exists only for Python up to 3.12 on Linux. Use that, or --engine exact"
            )
        raise InputError(
            f"the sampled engine needs DGL {DGL_VERSION} (installed: {installed_version}): "
            f"{error_hint}"
        )


@cache
def import_dgl() -> Any:
    """Import, patch and return the `dgl` module."""
    require_dgl()
    os.environ["DGLBACKEND"] = "pytorch"  # otherwise DGL writes a default to ~/.dgl
    # GraphBolt is compiled against torch 2.2 or older. DGL needs only this name from it.
    graphbolt = ModuleType("dgl.graphbolt")
    vars(graphbolt)["FusedCSCSamplingGraph"] = type("FusedCSCSamplingGraph", (), {})
    sys.modules[graphbolt.__name__] = graphbolt
    import dgl

    # DGL's C signal handler would replace Ray's, and call exit() while other threads are running.
    dgl.distributed.rpc.register_sig_handler = lambda: None
    # A server sleeps 3 s until its clients listen. They need less, and it retries on failure.
    dgl.distributed.rpc_server.time = SimpleNamespace(sleep=lambda _: time.sleep(0.2))
    return dgl
