import os
from unittest.mock import patch

from dist_textgraph.cluster.environment import apply_environment, get_worker_environment

SHARED_VARIABLES = {"AWS_REGION": "a", "NCCL_DEBUG": "INFO", "TORCH_NCCL_BLOCKING_WAIT": "1"}
LOCAL_VARIABLES = {"AWS_ROLE_ARN": "a", "NCCL_HOSTID": "head", "HOME": "/home/user"}


def test_workers_get_storage_and_nccl_variables():
    with patch.dict(os.environ, SHARED_VARIABLES | LOCAL_VARIABLES, clear=True):
        assert get_worker_environment(has_gpu=True) == SHARED_VARIABLES
        assert get_worker_environment(False) == SHARED_VARIABLES | {"CUDA_VISIBLE_DEVICES": ""}


def test_nccl_variable_of_the_host_takes_precedence():
    host_variables = {"NCCL_SOCKET_IFNAME": "ens5", "AWS_REGION": "b"}
    with patch.dict(os.environ, host_variables, clear=True):
        apply_environment(SHARED_VARIABLES | {"NCCL_SOCKET_IFNAME": "eth0"})
        assert os.environ == SHARED_VARIABLES | {"NCCL_SOCKET_IFNAME": "ens5"}
