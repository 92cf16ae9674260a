"""Chunked prefill: how much of a long prompt one pass takes.

A pass cannot be cancelled, so a chunk is sized to take a second or less. The size depends on the model's shape and the
device, never on a timing: chunk boundaries affect floating-point rounding, which must be the same in every lane and in
every race with the same seed.
"""

import math

import torch

from specviz.engine.model import Model

SMALLEST = 32  # tokens; a smaller chunk is memory-bound on a CPU
# The budget of arithmetic operations for one chunk: per thread on a CPU, and per multiprocessor on CUDA.
FLOAT_CPU_WORK, INTEGER_CPU_WORK, CUDA_WORK, OTHER_GPU_WORK = 7e10, 1e11, 1.5e12, 3e12
CPU_ATTENTION_COST = 3  # the cost of an operation in attention, relative to one in a packed matmul


class PrefillChunks:
    def __init__(self, model: Model) -> None:
        hidden = getattr(model.network.config.get_text_config(), "hidden_size", 2048)  # type: ignore[union-attr, operator]
        # A token costs about 4 * layers * hidden * (8 * hidden + its position): the matmuls, and then attention.
        # Both are expressed in units of attending to one position.
        unit = CPU_ATTENTION_COST if model.device.type == "cpu" else 1
        self._matmuls = 8 * hidden / unit
        self._budget = _work(model) / (4 * max(model.layers, 1) * hidden * unit)
        # GPU paths use different kernels for narrow and wide passes. A long enough last chunk gets the same kernel
        # with or without draft tokens appended, so both lanes round alike.
        self.shortest_last = 1 if model.device.type == "cpu" else SMALLEST

    def end(self, start: int) -> int:
        """Where the chunk that begins at `start` ends."""
        first = self._matmuls + start
        length = math.sqrt(first**2 + 2 * self._budget) - first
        return start + SMALLEST * max(1, round(length / SMALLEST))


def _work(model: Model) -> float:
    if model.device.type == "cuda":
        return CUDA_WORK * torch.cuda.get_device_properties(model.device).multi_processor_count
    if model.device.type != "cpu":
        return OTHER_GPU_WORK
    return (INTEGER_CPU_WORK if model.quantization in ("int8", "nf4") else FLOAT_CPU_WORK) * torch.get_num_threads()
