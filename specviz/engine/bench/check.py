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
TIME_LIMIT = 120  # seconds per trial; only meant to end a hang, so it allows for a first compile
PACKAGES = ("torch", "transformers", "bitsandbytes", "triton", "numba")


@dataclass
class Check:
    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str


def report(child: Sequence[str] = CHILD, time_limit: float = TIME_LIMIT) -> Work[dict[str, Any]]:
    """Runs `child` with no argument to list the devices and trials, and then once with each trial's name."""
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
    """Removes the home directory and user name, which errors may quote, since reports get pasted in public."""
    with suppress(RuntimeError):
        if len(Path.home().parts) > 1:
            text = re.sub(re.escape(str(Path.home())) + r"\b", "~", text)
    with suppress(OSError, KeyError):
        text = re.sub(rf"(?<=[/\\_-]){re.escape(getpass.getuser())}\b", "USER", text)
    return text


def _ask(command: Sequence[str], time_limit: float) -> dict[str, Any]:
    """Runs a child and merges its messages. Unless it finished and exited cleanly, "failure" names its last stage."""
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
    last_error = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return f"the process ended with {how}" + "".join(f" ({line[:300]})" for line in last_error)


def _versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {"specviz": __version__, "python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = None
    return versions
