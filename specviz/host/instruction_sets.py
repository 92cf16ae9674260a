"""Which integer instructions this CPU has. Imports no torch, so the page and the kernel compiler can use it."""

import ctypes
import functools
import importlib.util
import os
import platform
import sys
from dataclasses import dataclass

from specviz.errors import SpecvizError, quoted


@dataclass(frozen=True)
class InstructionSet:
    name: str
    label: str
    lanes: int  # 32-bit accumulators per SIMD register
    dot: str  # the int8 multiply-accumulate instruction
    tile: tuple[int, int]  # accumulator tile (output registers, input rows), as large as fits in the registers
    cpu: str  # the CPU name and its features, as LLVM spells them
    features: tuple[str, ...]


_X86, _AVX2 = "x86-64-v3", ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_VNNI = (*_AVX512, "avx512vnni")
X86_BEST_FIRST = (
    InstructionSet("avx512-vbmi", "AVX-512 VNNI and VBMI", 16, "vpdpbusd", (4, 5), _X86, (*_VNNI, "avx512vbmi")),
    InstructionSet("avx512-vnni", "AVX-512 VNNI", 16, "vpdpbusd", (4, 5), _X86, _VNNI),
    InstructionSet("avx512", "AVX-512", 16, "vpmaddubsw", (2, 6), _X86, _AVX512),
    InstructionSet("avx-vnni", "AVX-VNNI", 8, "vpdpbusd", (2, 5), _X86, (*_AVX2, "avxvnni")),
    InstructionSet("avx2", "AVX2", 8, "vpmaddubsw", (1, 6), _X86, _AVX2),
)
NEON = InstructionSet("neon", "NEON", 4, "sdot", (2, 8), "generic", ("neon", "dotprod", "lse"))
BY_NAME = {instructions.name: instructions for instructions in (*X86_BEST_FIRST, NEON)}
AT_HWCAP, HWCAP_ASIMDDP = 16, 1 << 20  # how Linux reports `sdot`


def uncovered() -> str | None:
    """Why the integer kernels cannot run here, if they cannot."""
    if not importlib.util.find_spec("numba"):
        return "Numba is not installed"
    return None if usable() else f"they need x86's AVX2 or Arm's sdot, and this {platform.machine()} CPU has neither"


def auto_quantization(device_type: str) -> str:
    """The target's default precision: quantized on devices where that is faster."""
    if device_type == "cpu" and not uncovered():
        return "int8"
    return "nf4" if device_type == "cuda" else "none"


def chosen() -> InstructionSet:
    name = os.environ.get("SPECVIZ_CPU_KERNELS") or usable()[0].name
    if BY_NAME.get(name) not in usable():
        names = ", ".join(instructions.name for instructions in usable())
        raise SpecvizError(f"SPECVIZ_CPU_KERNELS must be one that this CPU has ({names}), not {quoted(name)}.")
    return BY_NAME[name]


@functools.cache
def usable() -> tuple[InstructionSet, ...]:
    """The instruction sets that this CPU supports, best first.

    On Arm, LLVM's feature list can be empty, so the OS is asked instead. Every Apple chip has `sdot`.
    """
    if platform.machine().lower() in ("arm64", "aarch64"):
        has_sdot = sys.platform == "darwin" or (
            sys.platform == "linux" and ctypes.CDLL(None).getauxval(AT_HWCAP) & HWCAP_ASIMDDP
        )
        return (NEON,) if has_sdot else ()
    from llvmlite import binding

    present = binding.get_host_cpu_features()
    return tuple(each for each in X86_BEST_FIRST if all(present.get(feature) for feature in each.features))
