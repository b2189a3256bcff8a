"""The environment variables that the driver passes to its workers and actors."""

import os
from collections.abc import Mapping

import fsspec.config

STORAGE_PREFIXES = ("AWS_", "FSSPEC_")
NCCL_PREFIXES = ("NCCL_", "TORCH_NCCL_")
HOST_SPECIFIC_PREFIXES = ("AWS_CONTAINER_", "AWS_ROLE_", "AWS_WEB_IDENTITY_", "NCCL_HOSTID")

INHERITED_VISIBLE_DEVICES = os.environ.get("CUDA_VISIBLE_DEVICES")
"""In an actor that reserves no GPU, the host's setting, before `apply_environment` replaces it."""


def get_worker_environment(has_gpu: bool) -> Mapping[str, str]:
    """Return this process's storage and NCCL variables, except those valid only on this host."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(STORAGE_PREFIXES + NCCL_PREFIXES)
        and not name.startswith(HOST_SPECIFIC_PREFIXES)
    }
    if not has_gpu:
        environment["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves all GPUs visible to such a process
    return environment


def apply_environment(environment: Mapping[str, str], **extra_variables: str) -> None:
    """Set variables in this process, except NCCL variables that its host already sets.

    Interface and adapter names can differ between hosts.
    """
    for name, value in {**environment, **extra_variables}.items():
        if not (name.startswith(NCCL_PREFIXES) and name in os.environ):
            os.environ[name] = value
    fsspec.config.set_conf_env(fsspec.config.conf)  # fsspec reads its variables only at import
