"""Which precision `auto` means, and how much memory models may take."""

import os

import torch

from specviz.engine import hardware
from specviz.errors import SpecvizError, quoted
from specviz.host import instruction_sets, machine
from specviz.host.machine import GIGABYTE
from specviz.settings import Loading


def target_quantization(loading: Loading, device: torch.device) -> str:
    if loading.quantization == "auto":
        return instruction_sets.auto_quantization(device.type)
    return loading.quantization


def draft_quantization(loading: Loading, target: str, device: torch.device) -> str:
    """The drafter's precision, given the target's. On a GPU, a small model runs faster at 16 bits than quantized."""
    if loading.draft_quantization == "auto":
        return "int8" if device.type == "cpu" and target != "none" and not instruction_sets.uncovered() else "none"
    return loading.draft_quantization


def budget_bytes(device: torch.device) -> float:
    """The memory budget for loaded weights. The rest is left for KV caches and for loading the next model."""
    chosen, share = os.environ.get("SPECVIZ_MEMORY_GB"), 0.85 if has_own_memory(device) else 0.6
    try:
        return float(chosen) * GIGABYTE if chosen else hardware.memory_bytes(device) * share
    except ValueError:
        raise SpecvizError(f"SPECVIZ_MEMORY_GB must be a number, not {quoted(chosen)}.") from None


def eviction_budget(budget: float, wanted: int, device: torch.device) -> float:
    """The budget to evict down to. It is one GPU's if `wanted` fits there, since splitting a model slows it."""
    if device.type == "cuda" and not machine.on_zero_gpu():
        one_card = budget_bytes(torch.device("cuda", device.index or 0))
        return one_card if wanted <= one_card else budget
    return budget


def has_own_memory(device: torch.device) -> bool:
    """Whether the device has memory separate from RAM. Apple's GPU does not."""
    return device.type == "cuda"
