"""How a process uses its machine: device, precision, threads and memory."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from fedlm_guard.config import TrainSection
from fedlm_guard.errors import InputError

GPU_FLAG = "--federation-config 'client-resources-num-cpus=1 client-resources-num-gpus=0.5'"
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # glibc's malloc.h


def choose_device(train: TrainSection) -> torch.device:
    if train.device == "cpu" or not torch.cuda.is_available():
        if train.device == "cuda":
            raise InputError(
                f"train.device = 'cuda', but this process sees no GPU. `flwr run` needs {GPU_FLAG}."
            )
        return torch.device("cpu")
    # Without these, one seed gives different numbers from run to run.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda")


def uses_bf16(train: TrainSection, device: torch.device) -> bool:
    if train.precision != "auto":
        return train.precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Sums round differently on a different number of threads, so the config fixes it."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def half_the_threads() -> AbstractContextManager[None]:
    """For work beside the clients', where threads that wait for each other waste their cores."""
    return threads(max(1, torch.get_num_threads() // 2))


@cache
def reuse_freed_memory() -> None:
    """glibc returns each large block to the kernel, so every step would page in its gradients
    anew. On a CPU that takes as long as the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
