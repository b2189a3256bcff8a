"""A script that prints the total bytes of each visible GPU. It uses only the standard library.

It asks the CUDA driver, because `nvidia-smi` ignores CUDA_VISIBLE_DEVICES and MIG instances, and
may number the GPUs differently.
"""

import ctypes

CUDA_SUCCESS = 0


def query_gpu_memory() -> list[int]:
    """Return the total bytes of each visible GPU; an empty list if there is no working driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    device_count, device, byte_count = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    if driver.cuInit(0) == CUDA_SUCCESS:
        driver.cuDeviceGetCount(ctypes.pointer(device_count))
    byte_counts = []
    for index in range(device_count.value):
        driver.cuDeviceGet(ctypes.pointer(device), index)
        if driver.cuDeviceTotalMem_v2(ctypes.pointer(byte_count), device) == CUDA_SUCCESS:
            byte_counts.append(byte_count.value)
    return byte_counts


if __name__ == "__main__":
    print(*query_gpu_memory())
