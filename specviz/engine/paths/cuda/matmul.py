"""The matmuls of a GPU decode pass, and the benchmark that decides whether to use the NF4 kernel for them.

A matmul takes [16, K], of which the first `rows` rows are valid, and returns partial sums [parts, rows or more, N].
Layers that share an input are fused into one matmul. The weights are not duplicated, and transformers' own forward
keeps working.
"""

import importlib.metadata
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
import triton
from torch import Tensor, nn

from specviz.engine import hardware
from specviz.engine.paths.cuda import nf4_kernel, support
from specviz.engine.paths.cuda.capture import capture
from specviz.engine.paths.cuda.graphs import WIDEST
from specviz.host.disk_cache import DiskCache
from specviz.version import __version__

MOST_PARTS = 8
# The most time that the NF4 kernel may take relative to bitsandbytes. Some slowdown is accepted, because only the NF4
# kernel gives both lanes identical text.
MAX_SLOWDOWN = 1.3
TIMED_LAYERS = 8  # enough weights to overflow any L2 cache, as a real pass does
# Pass width to number of passes, in a nine-token race: nine for the plain lane, and three for the speculative lane.
RACE_MIX = {1: 9, 3: 1, 5: 1, 8: 1}
# Weights are concatenated only if the copies fit in this share of device memory. A model is loaded into one large
# allocation, so the originals' memory cannot be released, and each gap is too small for the next concatenated tensor.
JOIN_SHARE = 0.1


class DecodeMatmul(Protocol):
    shuffle: int  # run length of the `nf4_kernel.shuffled` order that its input must be in, or 0 for none

    def __call__(self, x: Tensor, rows: int) -> Tensor: ...


@dataclass
class MatmulChoice:
    matmuls: list[DecodeMatmul]  # one for each group of layers
    label: str
    fallback: str | None = None  # why the NF4 kernel was not used
    lost_on_speed: bool = False

    @property
    def same_bits(self) -> bool:
        """Whether a token's logits are the same at every width."""
        return not any(isinstance(matmul, OwnMatmul) for matmul in self.matmuls)


class OwnMatmul:
    """Calls the layers' own forward: bitsandbytes' int8 or 4-bit kernel."""

    shuffle = 0

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers = layers

    def __call__(self, x: Tensor, rows: int) -> Tensor:
        return self.wide(x[:rows]).contiguous()[None]

    def wide(self, x: Tensor) -> Tensor:
        return self.layers[0](x) if len(self.layers) == 1 else torch.cat([layer(x) for layer in self.layers], -1)


class DenseMatmul:
    shuffle = 0

    def __init__(self, layers: Sequence[Any], join: bool) -> None:
        apart = ((layer.weight, layer.bias) for layer in layers)
        self._terms = [(_join_weights(layers), _join_biases(layers))] if join else list(apart)

    def __call__(self, x: Tensor, rows: int) -> Tensor:
        # 16 rows cost no more than one, and a fixed shape makes cuBLAS use the same kernel and rounding at every width.
        results = [nn.functional.linear(x, weight, bias) for weight, bias in self._terms]
        return (results[0] if len(results) == 1 else torch.cat(results, -1))[None]


class Nf4Matmul:
    """Reads the weights of up to three layers in place, without concatenating them."""

    def __init__(self, layers: Sequence[Any], dtype: torch.dtype) -> None:
        states, device = [layer.weight.quant_state for layer in layers], layers[0].weight.device
        ends = list(itertools.accumulate(state.shape[0] for state in states))
        self._n, self._k = ends[-1], states[0].shape[1]
        self._packed = [layer.weight.data for layer in [*layers, layers[-1], layers[-1]][:3]]
        self._starts = [*ends, self._n][:2]  # of the second and third layers' outputs
        scales = torch.cat([_scales(state) for state in states]).to(dtype)
        self._scales = scales.view(torch.int32).view(self._n, -1).t().contiguous()
        self._codes = states[0].code.to(device, dtype)
        bias = _join_biases(layers)
        self._bias = self._codes.new_zeros(self._n) if bias is None else bias
        self._ptx = nf4_kernel.inline_ptx(self._codes)
        self.shuffle = nf4_kernel.run_length(10 * torch.cuda.get_device_capability(device)[0])
        # Split K until every multiprocessor has about four programs. This is computed rather than autotuned, since the
        # split affects rounding, and a seeded race must be reproducible.
        processors = torch.cuda.get_device_properties(device).multi_processor_count
        wanted = math.ceil(4 * processors * nf4_kernel.OUTPUTS / self._n)
        self._parts = min(wanted, MOST_PARTS, self._k // nf4_kernel.COLUMNS)

    @staticmethod
    def applies(layer: Any) -> bool:
        state = getattr(layer.weight, "quant_state", None)
        if state is None or (state.quant_type, state.blocksize, layer.weight.dtype) != ("nf4", 64, torch.uint8):
            return False
        return state.shape[0] % nf4_kernel.OUTPUTS == 0 and state.shape[1] % nf4_kernel.COLUMNS == 0

    def __call__(self, x: Tensor, rows: int) -> Tensor:
        parts = x.new_empty(self._parts, WIDEST, self._n, dtype=torch.float32)
        nf4_kernel.nf4_matmul[self._n // nf4_kernel.OUTPUTS, self._parts](
            x, *self._packed, self._scales, self._codes, self._bias, parts,
            self._n, self._k, *self._starts, self._parts, self.shuffle, *self._ptx,
        )  # fmt: skip
        return parts


def choose(groups: Sequence[Sequence[Any]], dtype: torch.dtype, check_speed: bool = True) -> MatmulChoice:
    dense = [all(type(layer) is nn.Linear for layer in group) for group in groups]
    copied = sum(layer.weight.nbytes for group in itertools.compress(groups, dense) if group[1:] for layer in group)
    join = copied <= JOIN_SHARE * hardware.memory_bytes(groups[0][0].weight.device)
    matmuls: list[DecodeMatmul] = [
        DenseMatmul(group, join) if is_dense else OwnMatmul(group)
        for group, is_dense in zip(groups, dense, strict=True)
    ]
    if all(dense):
        return MatmulChoice(matmuls, "16-bit matmuls")
    theirs = "bitsandbytes' matmuls"
    fitting = [index for index, group in enumerate(groups) if all(map(Nf4Matmul.applies, group))]
    if not fitting or not support.suits_nf4_kernel(groups[0][0].weight.device):
        return MatmulChoice(matmuls, theirs)
    # Test on the first layers only, so that the others' scales are copied only if the kernel is chosen.
    tried = [_KernelTrial.of(groups[index], dtype) for index in fitting[: 4 * TIMED_LAYERS]]
    if fault := next(filter(None, map(_fault, tried)), None):
        return MatmulChoice(matmuls, theirs, fault)
    if check_speed and (ratio := _cached_time_ratio(tried)) > MAX_SLOWDOWN:
        return MatmulChoice(matmuls, theirs, f"the NF4 kernel took {ratio:.2f} times as long", lost_on_speed=True)
    del tried
    for index in fitting:
        matmuls[index] = Nf4Matmul(groups[index], dtype)
    return MatmulChoice(matmuls, "width-flat NF4 kernel")


def shuffle(x: Tensor, run: int) -> Tensor:
    """`nf4_kernel.shuffled`, in torch."""
    return x.view(len(x), -1, 4, 32 // run, run).transpose(2, 3).reshape(x.shape)


@dataclass
class _KernelTrial:
    """Our matmul and bitsandbytes', on one group's real weights."""

    ours: Nf4Matmul
    theirs: OwnMatmul
    x: Tensor  # [16, K]

    @classmethod
    def of(cls, group: Sequence[Any], dtype: torch.dtype) -> "_KernelTrial":
        x = torch.arange(WIDEST * group[0].in_features, device=group[0].weight.device).float().sin()
        return cls(Nf4Matmul(group, dtype), OwnMatmul(group), x.view(WIDEST, -1).to(dtype))


def _fault(contest: _KernelTrial) -> str | None:
    expected = contest.theirs(contest.x, WIDEST)[0].float()
    try:
        result = contest.ours(shuffle(contest.x, contest.ours.shuffle), WIDEST).sum(0)
        error = float((result - expected).norm() / expected.norm())
    except Exception as failure:  # Triton has no common base for its compile and launch errors
        if hardware.is_out_of_memory(failure):
            raise
        return f"the NF4 kernel did not run ({type(failure).__name__})"
    return None if error < 0.02 else f"the NF4 kernel was off by {error:.1%}"


def _cached_time_ratio(contests: Sequence[_KernelTrial]) -> float:
    """`_race_time_ratio`, cached on disk per GPU and model shape, so that every process chooses the same matmuls.
    The choice affects rounding, and a comparison can only be resumed with the same matmuls.
    """
    x, cache = contests[0].x, DiskCache()
    shapes = [[tuple(layer.weight.quant_state.shape) for layer in each.theirs.layers] for each in contests]
    software = __version__, torch.__version__, triton.__version__, importlib.metadata.version("bitsandbytes")
    key = "NF4 kernel", hardware.describe(x.device), x.dtype, shapes, software
    if (cached := cache.read(key)) is None:
        timed = np.array([_race_time_ratio(contests)]).view(np.uint8)
        if (cached := cache.read(key)) is None:  # another process may have cached its own timing by now
            list(cache.write(key, cached := timed))
    return float(cached.view(np.float64)[0])


def _race_time_ratio(contests: Sequence[_KernelTrial]) -> float:
    """The time that a race would spend in our matmuls, over the time in bitsandbytes'."""
    inputs = [contest.x for contest in contests]

    def race_seconds(matmuls: Sequence[DecodeMatmul]) -> float:
        return sum(passes * _seconds(matmuls, inputs, width) for width, passes in RACE_MIX.items())

    return race_seconds([each.ours for each in contests]) / race_seconds([each.theirs for each in contests])


def _seconds(matmuls: Sequence[DecodeMatmul], inputs: Sequence[Tensor], width: int) -> float:
    """Seconds for all `matmuls` at `width`. Timed in a CUDA graph, or launch overhead would outweigh the kernels."""

    def work() -> None:
        for matmul, x in zip(matmuls, inputs, strict=True):
            matmul(x, width)

    graph, _ = capture(work, inputs[0].device)
    return statistics.median(hardware.time_call(graph.replay, inputs[0].device) for _ in range(9))


def _scales(state: Any) -> Tensor:
    """One scale for each block of 64 weights. Pre-quantized checkpoints usually quantize the scales too."""
    if not state.nested:
        return state.absmax
    from bitsandbytes.functional import dequantize_blockwise

    return dequantize_blockwise(state.absmax, state.state2) + state.offset


def _join_weights(layers: Sequence[Any]) -> Tensor:
    """Concatenates the layers' weights, and makes each layer's own weight a view of the result."""
    if len(layers) == 1:
        return layers[0].weight.data
    with torch.inference_mode(False):  # the model's parameters must stay ordinary tensors
        joined = torch.cat([layer.weight.data for layer in layers])
        for layer, view in zip(layers, joined.split([len(layer.weight.data) for layer in layers]), strict=True):
            layer.weight.data = view
    return joined


def _join_biases(layers: Sequence[Any]) -> Tensor | None:
    return None if layers[0].bias is None else torch.cat([layer.bias.data for layer in layers])
