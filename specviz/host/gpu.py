"""The GPU that torch can use or, if the machine has a card that it cannot, why not and what mends it.

Only torch knows whether its build, the driver and the card go together. It is asked in a child process, so that the
page opens without importing it.
"""

import functools
import importlib.util
import json
import logging
import os
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A card that torch has no kernels for is still listed, so one is run.
PROBE = """import json, torch
card = torch.cuda.get_device_properties({0})
torch.ones(1, device={0}).item()
print(json.dumps([card.total_memory, card.major + card.minor / 10]))"""
# PyTorch's builds, newest first: the least driver, and the range of compute capabilities with kernels.
BUILDS = {"cu130": (580, 7.5, 99), "cu126": (525, 5.0, 9.0)}


@dataclass(frozen=True)
class Gpu:
    memory_bytes: int = 0  # 0 if torch cannot use one
    capability: float = 0
    problem: str | None = None  # for the user, where there is a card all the same


@dataclass(frozen=True)
class Card:
    name: str
    driver: str
    capability: float


@functools.cache
def find(index: int) -> Gpu:
    """One GPU, as torch numbers them. A problem is also logged, once, as the work then goes to the CPU."""
    build = _torch_build()
    if not build or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Gpu()
    listed, failure = cards(), ""
    if build.get("hip") or (build.get("cuda") and listed):
        output, failure = _run([sys.executable, "-c", PROBE.format(index)], timeout=120)
        if output:
            return Gpu(*json.loads(output[-1]))
    if index >= len(listed):
        return Gpu()
    card = listed[index]
    problem = f"The {card.name} is not used, so models run on the CPU. {_advice(card, build, failure)}"
    logging.getLogger("specviz").warning(problem)
    return Gpu(problem=problem)


def cards() -> list[Card]:
    """As NVIDIA's driver lists them, whatever torch makes of them."""

    def column(name: str) -> list[str]:
        return _run(["nvidia-smi", f"--query-gpu={name}", "--format=csv,noheader"], timeout=10)[0]

    names = column("name")
    if not names:
        return []
    capabilities = column("compute_cap") or ["0"] * len(names)  # old drivers do not know this field
    return list(map(Card, names, column("driver_version"), map(float, capabilities)))


def _advice(card: Card, build: dict[str, Any], failure: str) -> str:
    driver = int(card.driver.partition(".")[0])
    with_kernels = {name: least for name, (least, old, new) in BUILDS.items() if old <= (card.capability or 7.5) <= new}
    needed, oldest, _ = BUILDS["cu130" if float(build.get("cuda") or 0) >= 13 else "cu126"]
    if not build.get("cuda"):
        cause = "This build of torch is for the CPU only."
    elif driver < needed:
        cause = f"Its driver is {card.driver}, and torch's build for CUDA {build['cuda']} needs {needed} or later."
    elif card.capability < oldest:
        cause = f"This build of torch, for CUDA {build['cuda']}, has no kernels for so old a card."
    else:
        return f"torch cannot run on it ({failure[:200]})."
    if fitting := next((name for name, least in with_kernels.items() if driver >= least), None):
        version = build["__version__"].partition("+")[0]
        command = f"pip install torch=={version}+{fitting} --index-url https://download.pytorch.org/whl/{fitting}"
        return f"{cause} In specviz's environment, run: {command}"
    return f"{cause} Update NVIDIA's driver to {max(with_kernels.values())} or later." if with_kernels else cause


def _torch_build() -> dict[str, Any]:
    """The version number alone does not tell: only some CPU builds end in "+cpu"."""
    torch = importlib.util.find_spec("torch")
    return runpy.run_path(str(Path(torch.origin).with_name("version.py"))) if torch and torch.origin else {}


def _run(command: list[str], timeout: float) -> tuple[list[str], str]:
    """A command's lines of output if it succeeds, and otherwise its last line of errors."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        return [], type(error).__name__
    return ([], "".join(done.stderr.strip().splitlines()[-1:])) if done.returncode else (done.stdout.splitlines(), "")
