"""What this machine has, found without importing torch so that the page opens at once."""

import contextlib
import functools
import importlib.metadata
import os
import platform
import subprocess
from pathlib import Path

import psutil

GIGABYTE = 1e9


def on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def memory_bytes() -> int:
    """RAM, or the container's share of it."""
    total = psutil.virtual_memory().total
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total


@functools.cache
def gpu_memory_bytes() -> int:
    """The memory of all NVIDIA GPUs that torch will be able to use, or 0."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    try:
        if visible in ("", "-1") or importlib.metadata.version("torch").endswith("+cpu"):
            return 0
        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        query += [f"--id={visible}"] if visible else []
        mebibytes = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True).stdout
        return sum(map(int, mebibytes.split())) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError, importlib.metadata.PackageNotFoundError):
        return 0


def processor_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
