"""Finds the GPU that torch can use. If there is a card that torch cannot use, explains why and how to fix it.

Only torch can tell whether its build, the driver and the card are compatible. The probe runs in a child process,
so that the page opens without importing torch.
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

# torch lists a card even if it has no kernels for it, so the probe launches a kernel.
PROBE = """import json, torch
card = torch.cuda.get_device_properties({0})
torch.ones(1, device={0}).item()
print(json.dumps([card.total_memory, card.major + card.minor / 10]))"""
# PyTorch's builds, newest first: the minimum driver, and the lowest and highest supported compute capability.
BUILDS = {"cu130": (580, 7.5, 99), "cu126": (525, 5.0, 9.0)}


@dataclass(frozen=True)
class Gpu:
    memory_bytes: int = 0  # 0 if there is no GPU that torch can use
    capability: float = 0
    problem: str | None = None  # a message for the user, if there is a card that torch cannot use


@dataclass(frozen=True)
class Card:
    name: str
    driver: str
    capability: float


@functools.cache
def find(index: int) -> Gpu:
    """The GPU at torch's device `index`. A problem is also logged once, since models will then run on the CPU."""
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
    """The cards that nvidia-smi lists, whether or not torch can use them."""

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
    """The variables in torch/version.py, read without importing torch. Not all CPU builds' versions end in "+cpu"."""
    torch = importlib.util.find_spec("torch")
    return runpy.run_path(str(Path(torch.origin).with_name("version.py"))) if torch and torch.origin else {}


def _run(command: list[str], timeout: float) -> tuple[list[str], str]:
    """Returns (stdout's lines, "") on success, and otherwise ([], stderr's last line or the exception's name)."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        return [], type(error).__name__
    return ([], "".join(done.stderr.strip().splitlines()[-1:])) if done.returncode else (done.stdout.splitlines(), "")
