"""Checks whether this machine can run the Triton kernels. Does not import Triton, which may be missing."""

import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import torch


def suits_nf4_kernel(device: torch.device) -> bool:
    """Whether the GPU is Ampere or later. Before that, the kernel has no tensor cores and spills ~2 KB per thread."""
    return torch.cuda.get_device_capability(device)[0] >= 8


def has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def triton_obstacle() -> str | None:
    """Why Triton cannot launch a kernel here, and what to do about it."""
    if not has_triton():
        return "Triton is not installed: use Linux or WSL, where torch's GPU builds bring it"
    if sys.platform == "win32":  # the ports to Windows find a compiler in their own way
        return None
    # Triton builds its launcher on first use, with the first of these that it finds.
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "Triton needs a C compiler: install gcc or clang, or point CC at one"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Triton needs Python's C headers: install python3-dev, or your system's equivalent"
    return None
