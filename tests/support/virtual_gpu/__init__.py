"""A CUDA GPU for a machine that has none. After `install("4090")` the product runs on it unchanged, in this process.

memory.py, operations.py     Tensors on the device. Mixing devices raises, syncs are counted, and new memory holds NaN
graphs.py                    CUDA graphs, which are recorded and then replayed on the same addresses
kernels.py, ptx.py, simt.h   Triton compiles for the real card, and its PTX is translated to C and run

It shows nothing of speed or of memory use, and torch's and bitsandbytes' own CUDA kernels are their CPU ones here.
"""

import contextlib
import threading
from types import SimpleNamespace
from typing import NamedTuple

import torch

from specviz.engine.models import hub_kernels
from specviz.host import gpu
from virtual_gpu import graphs, kernels, memory, operations


class Card(NamedTuple):
    capability: tuple[int, int]
    multiprocessors: int
    memory: int
    shared_memory: int  # for one block


CARDS = {
    "T4": Card((7, 5), 40, 15_637_086_208, 65_536),
    "4090": Card((8, 9), 128, 25_250_627_584, 101_376),
    "ZeroGPU": Card((12, 0), 94, 50_868_518_912, 101_376),
}


def import_bitsandbytes():
    """Imports bitsandbytes before the virtual GPU is visible, so that it selects its CPU kernels."""
    hub_kernels.forbid()
    import bitsandbytes  # noqa: F401


def install(name):
    import_bitsandbytes()
    card = CARDS[name]
    major, minor = card.capability
    properties = SimpleNamespace(
        name=name, major=major, minor=minor, total_memory=card.memory, multi_processor_count=card.multiprocessors
    )
    vars(properties).update(memory_clock_rate=10**7, memory_bus_width=384)  # transformers picks its MoE matmul by these
    constant = {
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": f"Virtual {name}",
        "get_device_capability": card.capability,
        "get_device_properties": properties,
        "mem_get_info": (card.memory, card.memory),
        **dict.fromkeys(["memory_reserved", "memory_allocated", "max_memory_allocated"], 0),
        **dict.fromkeys(["reset_peak_memory_stats", "empty_cache", "current_stream", "manual_seed_all"]),
        **dict.fromkeys(["device", "device_of"], contextlib.nullcontext()),
    }
    vars(torch.cuda).update({key: lambda *_, answer=answer, **__: answer for key, answer in constant.items()})
    vars(torch.cuda).update(
        synchronize=memory.synchronize,
        get_sync_debug_mode=lambda: memory.state.sync_debug_mode,
        set_sync_debug_mode=lambda mode: setattr(memory.state, "sync_debug_mode", mode),
        is_current_stream_capturing=lambda: bool(memory.thread.graph),
        Stream=type("Stream", (), {"__init__": lambda *_: None}),
        Event=memory.Event,
        CUDAGraph=graphs.Graph,
        graph=graphs.capturing,
    )
    torch._C._cuda_clearCublasWorkspaces, torch.Generator = graphs.clear_workspace, operations.Generator
    kernels.install(card)
    gpu.find = lambda index: gpu.Gpu(card.memory, major + minor / 10)  # the real one queries a subprocess
    start = threading.Thread._bootstrap_inner
    threading.Thread._bootstrap_inner = lambda thread: (operations.intercept(), start(thread))
    operations.intercept()
