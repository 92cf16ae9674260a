"""CUDA graphs. A capture records operations without applying them, and a replay runs them on the same addresses."""

import contextlib
import gc
import weakref

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from virtual_gpu import memory
from virtual_gpu.memory import on_device, storage


class Pool:
    last_replayed = staticmethod(lambda: None)  # a weak reference to the graph that was last replayed in this pool


class Graph:
    workspace = None  # cuBLAS's workspace for the stream, allocated in the pool of the first graph to need it

    def __init__(self):
        self.steps, self._owned, self._reads = [], {}, {}

    def pool(self):
        return self._pool

    def own(self, tensor):
        self._owned[storage(tensor)._cdata] = tensor

    def baked(self, tensor):
        """A tensor as a graph records it: a copy if on the host, or else a raw address that does not keep it alive."""
        if not on_device(tensor):
            return tensor.clone()
        held = storage(tensor)
        if held._cdata not in self._owned:
            self._reads[held._cdata] = StorageWeakRef(held)
        raw = torch._C._construct_storage_from_data_pointer(held.data_ptr(), memory.CPU, held.nbytes())
        return torch.empty(0, dtype=tensor.dtype).set_(raw, tensor.storage_offset(), tensor.shape, tensor.stride())

    def use_cublas(self):
        if Graph.workspace is None:
            self.own(workspace := memory.mark(torch.empty(1)))
            Graph.workspace = StorageWeakRef(storage(workspace))
        self._reads["workspace"] = Graph.workspace

    def replay(self):
        memory.counts["replays"] += 1
        if any(each.expired() for each in self._reads.values()):
            raise RuntimeError("A graph was replayed after memory that it reads had been freed")
        with memory.as_host(), torch.inference_mode():
            if other := self._pool.last_replayed():  # graphs in one pool overwrite each other's tensors
                for tensor in other._owned.values():
                    memory.poison(tensor)
            self._pool.last_replayed = weakref.ref(self)
            for step in self.steps:
                step()


@contextlib.contextmanager
def capturing(graph, pool=None, stream=None, capture_error_mode="global"):
    memory.synchronize()
    assert not gc.isenabled(), "the collector could destroy another graph in the middle of this capture"
    memory.thread.graph, graph._pool = graph, pool or Pool()
    try:
        yield
    finally:
        memory.thread.graph = None


def clear_workspace():
    Graph.workspace = None
