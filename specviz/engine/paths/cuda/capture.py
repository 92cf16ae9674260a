"""Captures CUDA graphs so that any one can be destroyed without breaking the others. All captures go through here.

cuBLAS keeps a workspace for each stream. Graphs captured on one stream would share it, and destroying one would free it
while the rest still use it. Clearing it around each capture makes each graph allocate its own, in its memory pool.
"""

import functools
import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Outputs = tuple[Tensor, ...]


class GraphedStep:
    """`step(start, *inputs)`, replayed from a CUDA graph at each width that was captured, and run eagerly at others.

    `start` [1] is a position in a KV cache whose tensors never move. The width is the length of the first input.
    """

    def __init__(self, step: Callable[..., Outputs], device: torch.device) -> None:
        self._step, self._device = step, device
        self._start = torch.zeros(1, dtype=torch.long, device=device)
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...], Outputs]] = {}
        self._memory: Any = None  # shared by the graphs, as only one runs at a time

    def capture(self, *inputs: Tensor) -> None:
        """Captures a graph with `inputs` as its input buffers, overwriting the cache's first slots. CUDA only."""
        if self._device.type == "cuda" and len(inputs[0]) not in self._graphs:
            step = functools.partial(self._step, self._start.zero_(), *inputs)
            graph, outputs = capture(step, self._device, self._memory)
            self._graphs[len(inputs[0])], self._memory = (graph, inputs, outputs), graph.pool()

    def __call__(self, start: int, *inputs: Tensor) -> Outputs:
        self._start.fill_(start)
        if len(inputs[0]) not in self._graphs:  # capturing now would count towards a lane's time
            with torch.cuda.device(self._device if self._device.type == "cuda" else -1):
                return self._step(self._start, *inputs)
        graph, buffers, outputs = self._graphs[len(inputs[0])]
        for buffer, given in zip(buffers, inputs, strict=True):
            buffer.copy_(given)
        graph.replay()
        return tuple(output.clone() for output in outputs)  # the next replay overwrites them


def capture(work: Callable[[], T], device: torch.device, memory: Any = None) -> tuple[torch.cuda.CUDAGraph, T]:
    """A graph of `work`, and the result that each replay overwrites. `memory` is another graph's pool, to share."""
    with torch.cuda.device(device):
        work()  # compiles and loads kernels, which must not happen during capture
        graph = torch.cuda.CUDAGraph()
        stream = _capture_stream(torch.cuda.current_device())
        capturing = torch.cuda.graph(graph, memory, stream, capture_error_mode="thread_local")
        with _own_workspace(), capturing, _syncs_raise():
            result = work()
    return graph, result


@contextmanager
def _syncs_raise() -> Iterator[None]:
    """Makes torch raise on a sync before it reaches CUDA, as a sync during capture can leave the device unusable."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@functools.cache
def _capture_stream(index: int) -> torch.cuda.Stream:
    """One capture stream per GPU: torch's default stays on the first GPU used, and a pool is shared within a stream."""
    return torch.cuda.Stream(index)


@contextmanager
def _own_workspace() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()  # garbage collection could destroy an evicted model's graphs during this capture
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if collecting:
            gc.enable()
