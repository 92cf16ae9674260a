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
    """`target` is the target's precision. On a GPU, 16-bit matmuls are the faster for a small model."""
    if loading.draft_quantization == "auto":
        return "int8" if device.type == "cpu" and target != "none" and not instruction_sets.uncovered() else "none"
    return loading.draft_quantization


def budget_bytes(device: torch.device) -> float:
    """The most that loaded weights may take. The rest is left for caches and for loading the next model."""
    chosen, share = os.environ.get("SPECVIZ_MEMORY_GB"), 0.85 if has_own_memory(device) else 0.6
    try:
        return float(chosen) * GIGABYTE if chosen else hardware.memory_bytes(device) * share
    except ValueError:
        raise SpecvizError(f"SPECVIZ_MEMORY_GB must be a number, not {quoted(chosen)}.") from None


def room_to_make(budget: float, wanted: int, device: torch.device) -> float:
    """What fits on one GPU should have it: idle models left there would get it spread over several, and slow."""
    if device.type == "cuda" and not machine.on_zero_gpu():
        one_card = budget_bytes(torch.device("cuda", device.index or 0))
        return one_card if wanted <= one_card else budget
    return budget


def has_own_memory(device: torch.device) -> bool:
    """Apple's GPU shares the RAM."""
    return device.type == "cuda"
