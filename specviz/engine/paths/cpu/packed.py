"""CPU linear layers whose cost is nearly flat in the width of a pass. Sums are float32 throughout."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from specviz.engine.paths.cpu import weights

Matmul = Callable[[Tensor], Tensor]


class CpuLinear(nn.Module):
    """A linear layer that holds its weight as it was saved, until it is packed."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # In a tuple, so that `network.float()` skips them: a float32 copy of a whole model doubles its memory.
        self._saved: tuple[Tensor, Tensor | None] | None = (weight, None if bias is None else bias.float())
        self.saved_bytes = weight.element_size()
        self.weight = torch.empty(0)  # some models read the compute dtype from this
        self._matmul: Matmul | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self._matmul:
            return self._matmul(x)
        assert self._saved, "this layer's weight was packed together with another's"
        weight, bias = self._saved
        # Converting to float32 in slices that fit the CPU's cache is several times faster than all at once.
        matmul = torch.cat([nn.functional.linear(x, rows.float()) for rows in weight.split(256)], -1)
        return matmul if bias is None else matmul + bias

    def take(self) -> tuple[Tensor, Tensor | None]:
        assert self._saved
        saved, self._saved = self._saved, None
        return saved

    def pack(self) -> None:
        self._matmul = pack_together([self])


def swap_in_cpu_linears(network: Any) -> list[CpuLinear]:
    """Make `network` compute in float32, with its linear layers' weights still as saved."""
    swapped = []
    for linear in weights.linears(network):
        # A copy, as the mapped checkpoint stays in memory while any tensor points into it.
        swapped.append(CpuLinear(linear.floats().clone(), linear.bias))
        linear.replace(swapped[-1])
    nn.Module.float(network)  # transformers' own refuses a model that was once quantized
    return swapped


def pack_together(layers: Sequence[CpuLinear]) -> Matmul:
    """One matmul for layers that share an input. Removes the weights from those layers."""
    parts, biases = zip(*(layer.take() for layer in layers), strict=True)
    weight = torch.cat(parts, out=torch.empty(sum(map(len, parts)), parts[0].shape[1]))
    bias = None if biases[0] is None else torch.cat(biases)
    # float16 represents 16-bit weights almost exactly. It would round float32 weights, and so change the output.
    if parts[0].element_size() == 2 and _has_half_kernel() and max(weight.max(), -weight.min()) < 65504:
        half = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        multiply = torch.ops.quantized.linear_dynamic_fp16.default
        return lambda x: multiply(x, half)
    # For smaller matrices, oneDNN's overhead per call outweighs its gain.
    if torch.backends.mkldnn.is_available() and weight.numel() > 200_000:
        with contextlib.suppress(RuntimeError, AttributeError):
            blocked = torch.ops.mkldnn._reorder_linear_weight(weight, 4)
            return lambda x: torch.ops.mkldnn._linear_pointwise(x, blocked, bias, "none", [], "")
    return lambda x: nn.functional.linear(x, weight, bias)


def stay_at_16_bits(layers: Sequence[CpuLinear]) -> bool:
    return statistics.mode(layer.saved_bytes for layer in layers) == 2 and _has_half_kernel()


@functools.cache
def _has_half_kernel() -> bool:
    """Whether FBGEMM's float16 matmul works here. Its operators are missing on some CPUs."""
    try:
        packed = torch.ops.quantized.linear_prepack_fp16(torch.ones(2, 2), None)
        return bool(torch.ops.quantized.linear_dynamic_fp16(torch.ones(1, 2), packed).eq(2).all())
    except (RuntimeError, AttributeError):
        return False
