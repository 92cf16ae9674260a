"""Device memory, which is host memory with a mark on its storage. Also syncs, asynchronous downloads and events."""

import collections
import contextlib
import threading
import time
import warnings
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import _disable_current_modes

CPU, CUDA = torch._C.device("cpu"), torch._C.device("cuda", 0)
counts = collections.Counter()  # of "syncs", eager "operations", Triton's eager "launches", and graphs' "replays"
state = SimpleNamespace(sync_debug_mode="default", downloads=[])


class _Thread(threading.local):
    graph = None  # the graph being captured, if any
    making_on = None  # the device that the running call was asked to put its result on


thread = _Thread()


@contextlib.contextmanager
def as_host():
    """Turns off interception, so that marked tensors behave as the CPU tensors that they are."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def on_device(tensor):
    return getattr(storage(tensor), "on_device", False)


def mark(tensor):
    storage(tensor).on_device = True
    return tensor


def poison(tensor):
    if tensor.is_floating_point():
        tensor.fill_(torch.nan)


def download_later(tensor):
    """A non-blocking copy to the host holds garbage until the next sync."""
    state.downloads.append((tensor, tensor.clone()))
    tensor.fill_(-7)


def synchronize(device=None):
    if thread.graph:
        raise SystemExit("A sync inside a capture, which can leave a real device unusable")
    counts["syncs"] += 1
    with as_host(), torch.inference_mode():
        while state.downloads:
            torch.Tensor.copy_(*state.downloads.pop())


def implicit_sync():
    if state.sync_debug_mode == "error":
        raise RuntimeError("called a synchronizing CUDA operation")
    if state.sync_debug_mode == "warn":
        warnings.warn("called a synchronizing CUDA operation", stacklevel=2)
    synchronize()


class Event:
    def __init__(self, enable_timing=False):
        self._time = self._syncs = None

    def record(self, stream=None):
        self._time, self._syncs = time.perf_counter(), counts["syncs"]

    def elapsed_time(self, later):
        if counts["syncs"] == later._syncs:
            raise RuntimeError("Both events must be completed before calculating elapsed time")
        return (later._time - self._time) * 1e3
