"""The configuration that limits Ray Train to starting and monitoring a group of workers.

The controller actor imports this module, so it must not import torch, which takes seconds.
"""

from collections.abc import Callable

from fsspec.implementations.memory import MemoryFileSystem
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend, BackendConfig

from dist_textgraph.cluster.placement import Placement, get_local_node_selector
from dist_textgraph.cluster.ray_compat import TrainControllerHandle, create_train_controller


class SharedGpuBackend(Backend):
    """Creates no process group: `WorkerEntrypoint` does, with a deadline and on one interface."""

    share_cuda_visible_devices = True  # NCCL must see the GPUs of the host's other workers


class SharedGpuBackendConfig(BackendConfig):
    backend = "auto"  # TorchTrainer reads this attribute

    @property
    def backend_cls(self) -> type[Backend]:
        return SharedGpuBackend


def create_controller(
    worker_loop: Callable[[], None], placement: Placement, job_name: str
) -> TrainControllerHandle:
    """Create a controller whose workers, one per entry of `placement.hosts`, call `worker_loop`."""
    return create_train_controller(
        worker_loop,
        get_local_node_selector(),
        torch_config=SharedGpuBackendConfig(),
        scaling_config=ScalingConfig(
            num_workers=len(placement.hosts),
            use_gpu=placement.uses_gpus,
            resources_per_worker={"CPU": 1, "GPU": 1} if placement.uses_gpus else {"CPU": 1},
            label_selector=[host.selector for host in placement.hosts],
        ),
        run_config=RunConfig(
            name=job_name,
            # Train requires storage, by default in the home directory. Nothing is reported to it.
            storage_path="/ray-train",
            storage_filesystem=PyFileSystem(FSSpecHandler(MemoryFileSystem())),
            failure_config=FailureConfig(
                max_failures=0, controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    )
