"""`specviz check`: runs each trial in a child process, so that a crash or a hang is one failed line.

This process imports no torch, as that alone can crash on a broken install.
"""

import getpass
import importlib.metadata
import json
import os
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from specviz.host import machine
from specviz.record.events import Progress, Work
from specviz.version import __version__

CHILD = (sys.executable, "-m", "specviz.engine.bench.child")
TIME_LIMIT = 120  # seconds for one trial. It is there to end a hang, so it leaves room for a first compile
PACKAGES = ("torch", "transformers", "bitsandbytes", "triton", "numba")


@dataclass
class Check:
    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str


def report(child: Sequence[str] = CHILD, time_limit: float = TIME_LIMIT) -> Work[dict[str, Any]]:
    """`child` alone lists the devices and the trials; given a trial's name, it runs that one."""
    yield Progress("Looking at this machine")
    survey = _ask(child, time_limit)
    checks = [Check("Finding the devices", "fail", survey["failure"])] if "failure" in survey else []
    checks += [Check("Using the GPU", "fail", survey["gpu_problem"])] if survey.get("gpu_problem") else []
    trials = survey.get("trials", {})
    for index, (name, obstacle) in enumerate(trials.items()):
        if obstacle:
            checks.append(Check(name, "skipped", obstacle))
            continue
        yield Progress(f"Trying {name}", index / len(trials))
        answer = _ask([*child, name], time_limit)
        checks.append(
            Check(name, "fail", answer["failure"]) if "failure" in answer else Check(name, "pass", answer["detail"])
        )
    for check in checks:
        check.detail = anonymous(check.detail)
    return {
        "versions": _versions(),
        "hardware": [
            f"{platform.system()} {platform.release()} on {platform.machine()}",
            f"{machine.processor_name()}, {machine.memory_bytes() / machine.GIGABYTE:.0f} GB",
            *survey.get("gpus", []),
        ],
        "checks": [asdict(check) for check in checks],
    }


def anonymous(text: str) -> str:
    """Other libraries' errors quote paths, and a report is meant to be pasted in public."""
    with suppress(RuntimeError):
        if len(Path.home().parts) > 1:
            text = re.sub(re.escape(str(Path.home())) + r"\b", "~", text)
    with suppress(OSError, KeyError):
        text = re.sub(rf"(?<=[/\\_-]){re.escape(getpass.getuser())}\b", "USER", text)
    return text


def _ask(command: Sequence[str], time_limit: float) -> dict[str, Any]:
    """All that a child said, with a "failure" that names its last stage unless it finished and left cleanly."""
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"}
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, env=environment, timeout=time_limit
        )
        output, ending = done.stdout, _ending(done)
    except subprocess.TimeoutExpired as late:
        output, ending = late.stdout or b"", f"stopped after {time_limit:g} seconds"
    said: dict[str, Any] = {"stage": "starting"}
    for line in output.splitlines():
        with suppress(ValueError, TypeError, KeyError):  # libraries print too
            said |= json.loads(line)["specviz"]
    if problem := said.get("error") or ending or (None if said.get("finished") else "the process left early"):
        said["failure"] = f"{said['stage']}: {problem}"
    return said


def _ending(done: subprocess.CompletedProcess[bytes]) -> str | None:
    if not done.returncode:
        return None
    how = f"exit status {done.returncode}"
    with suppress(ValueError):
        how = signal.Signals(-done.returncode).name
    last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return f"the process ended with {how}" + "".join(f" ({line[:300]})" for line in last_words)


def _versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {"specviz": __version__, "python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = None
    return versions
