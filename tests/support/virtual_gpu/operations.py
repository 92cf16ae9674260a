"""Makes torch treat marked tensors as CUDA tensors. `Calls` intercepts the Python API, and `Operations` ATen ops."""

import contextlib
import mmap

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from virtual_gpu import memory
from virtual_gpu.memory import CPU, CUDA, on_device, storage, thread

SYNCING = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose", "nonzero", "masked_select", "unique"}
MAY_MIX_DEVICES = {"copy_", "index", "index_put_", "index_put", "_index_put_impl_", "_has_compatible_shallow_copy_type"}


def intercept():
    """Turns on interception for the rest of this thread's life."""
    Calls().__enter__()
    Operations().__enter__()


class Generator(torch._C.Generator):
    for_device = {}  # noqa: RUF012

    def __new__(cls, device="cpu"):
        made = super().__new__(cls)
        cls.for_device[made._cdata] = _device(device).type == "cuda"
        return made

    def __init__(self, device="cpu"):
        pass


class Calls(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            attribute = getattr(func.__self__, "__name__", "")
            return answers[attribute] if attribute in answers and on_device(args[0]) else func(*args)
        if func in (Tensor.cuda, Tensor.cpu):
            return _move(args[0], CUDA if func is Tensor.cuda else CPU, None, kwargs.get("non_blocking", False))
        if func is Tensor.to:
            copy, given = kwargs.pop("copy", False), [CUDA if type(each) is int else each for each in args[1:]]
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*given, **kwargs)
            like_device = given and isinstance(given[0], Tensor) and on_device(given[0])
            return _move(args[0], CUDA if like_device else device, dtype, non_blocking, copy)
        if func is Tensor.pin_memory:  # page-aligned, as `spaces` reads into it with O_DIRECT
            raw = torch.frombuffer(mmap.mmap(-1, max(args[0].nbytes, 8)), dtype=torch.uint8)
            return raw[: args[0].nbytes].view(args[0].dtype).view(args[0].shape).copy_(args[0])
        if func in (Tensor.numpy, Tensor.__array__) and on_device(args[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if func is Tensor.tolist and on_device(args[0]):
            memory.implicit_sync()
            with memory.as_host():
                return args[0].tolist()
        device = kwargs.get("device", CUDA if func is Tensor.new_tensor and on_device(args[0]) else None)
        if device is None or func in (torch._C._nn._parse_to, torch._C.device):
            return func(*args, **kwargs)
        if _device(device).type != "cuda":
            with _making_on(CPU):
                return func(*args, **kwargs)
        uploads = name in ("tensor", "as_tensor", "asarray", "new_tensor")
        with _making_on(CPU if uploads else CUDA):
            made = func(*args, **kwargs | {"device": CPU})
        return _move(made, CUDA) if uploads else made


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func._schema.name.partition("::")[2]
        with torch._C.DisableTorchFunction():
            given = _tensors((args, kwargs))
            if (thread.making_on or (CUDA if any(map(on_device, given)) else CPU)) == CPU or name == "set_":
                return func(*args, **kwargs)
            _check(name, given, kwargs)
            if thread.graph:
                return _record(thread.graph, func, name, args, kwargs)
            result = _compute(func, args, kwargs)
            fresh = [memory.mark(tensor) for tensor in _new_tensors(result, given)]
            for tensor in fresh if "empty" in name else ():
                memory.poison(tensor)
            memory.counts["operations"] += func._schema.is_mutable or (bool(fresh) and "empty" not in name)
            return result


def _check(name, given, kwargs):
    on_host = [each for each in given if not on_device(each) and each.dim() and not each.is_meta]
    if mixed := on_host and not thread.making_on:
        indexes_host = name.startswith("index") and not on_device(given[0])
        if name not in MAY_MIX_DEVICES or indexes_host:
            raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu ({name})")
    if (generator := kwargs.get("generator")) is not None and not Generator.for_device.get(generator._cdata):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    by_mask = name == "index" and any(each.dtype == torch.bool for each in given[1:])
    # On these GPUs, grouped_mm loops on the host and so syncs, as does transformers' fallback for older GPUs.
    if name in SYNCING or by_mask or mixed or "grouped_mm" in name:
        memory.implicit_sync()


def _record(graph, func, name, args, kwargs):
    if name in ("linear", "matmul", "mm", "bmm"):
        graph.use_cublas()
    if func._schema.is_mutable:
        baked_args, baked_kwargs = tree_map_only(Tensor, graph.baked, (args, kwargs))
        graph.steps.append(lambda: func(*baked_args, **baked_kwargs))
        return kwargs.get("out", args[0])
    result = _compute(func, args, kwargs)  # only for its shapes
    fresh = _new_tensors(result, _tensors((args, kwargs)))
    for tensor in fresh:
        graph.own(memory.mark(tensor))
        memory.poison(tensor)
    if fresh and "empty" not in name:
        baked, outputs = tree_map_only(Tensor, graph.baked, ((args, kwargs), _tensors(result)))
        graph.steps.append(lambda: list(map(Tensor.copy_, outputs, _tensors(_compute(func, *baked)))))
    return result


def _compute(func, args, kwargs):
    """As on a GPU, a matmul accumulates in more than 16 bits, and a row's result does not depend on its position."""
    if func._schema.name == "bitsandbytes::gemm_4bit":
        args = _dequantized(*args, **kwargs)
    elif func._schema.name != "aten::linear":
        return func(*args, **kwargs)
    x, weight, bias = (*args, None)[:3]
    if x.dtype != weight.dtype:
        raise RuntimeError(f"expected mat1 and mat2 to have the same dtype, but got: {x.dtype} != {weight.dtype}")
    return torch.nn.functional.linear(x.double(), weight.double(), None if bias is None else bias.double()).to(x.dtype)


def _dequantized(
    x, packed, shape, absmax, block, kind, bias=None, absmax_8bit=None, absmax_code=None, absmax_offset=None
):
    if absmax_8bit is not None:  # nested scales
        absmax = absmax_code[absmax_8bit.int()] * absmax.repeat_interleave(256)[: len(absmax_8bit)] + absmax_offset
    return x, torch.ops.bitsandbytes.dequantize_4bit(packed, absmax, block, kind, shape, x.dtype), bias


def _move(tensor, device, dtype=None, non_blocking=False, copy=False):
    dtype = dtype or tensor.dtype
    if device is not None and device.type == "meta":
        return tensor.to(device, dtype)
    if device is None or (device.type == "cuda") == on_device(tensor):
        return tensor.to(dtype, copy=copy)
    if thread.graph or not non_blocking:
        memory.implicit_sync()
    with _making_on(CPU):
        moved = tensor.to(CPU, dtype, copy=True)
        if non_blocking and device.type == "cpu":
            memory.download_later(moved)
    return memory.mark(moved) if device.type == "cuda" else moved


@contextlib.contextmanager
def _making_on(device):
    before, thread.making_on = thread.making_on, device
    try:
        yield
    finally:
        thread.making_on = before


def _device(device):
    return CUDA if isinstance(device, int) else torch._C.device(device)


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, Tensor)]


def _new_tensors(result, given):
    known = {storage(each)._cdata for each in given}
    return [each for each in _tensors(result) if storage(each)._cdata not in known and not each.is_meta]
