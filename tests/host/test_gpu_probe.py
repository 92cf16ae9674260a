"""Presets follow the GPU that torch can use, and one that it cannot is explained. Stand-ins play torch and a driver."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for nvidia-smi is a shell script")
TORCH = """
import types
open({asked!r}, "w").close()
print("a warning on stdout")
def properties(index):
    return types.SimpleNamespace(total_memory={cards}[index], major=8, minor=9)
def ones(size, device):
    assert {runs}, "no kernel image"
    return types.SimpleNamespace(item=lambda: 1)
cuda = types.SimpleNamespace(get_device_properties=properties)
"""
SMI = """#!/bin/sh
case $1 in *name) echo Card ;; *driver_version) echo {driver} ;; *compute_cap) echo {capability} ;; esac"""
ASK = (
    "import json, sys; from specviz.host import gpu; gpu.find({0}); print(json.dumps(vars(gpu.find({0}))));"
    "assert 'torch' not in sys.modules"
)
USUAL = {"cuda": "13.0", "hip": None, "cards": [16], "runs": True, "driver": "580.65", "capability": 8.9}


def ask(folder, index=0, visible="0,1", **changes):
    """What was found, what the terminal was told, and whether torch was imported."""
    setup, package, asked = USUAL | changes, folder / "torch", folder / "asked"
    package.mkdir()
    (package / "__init__.py").write_text(TORCH.format(asked=str(asked), **setup))
    (package / "version.py").write_text("__version__ = '2.13.0+x'\ncuda = {cuda!r}\nhip = {hip!r}".format(**setup))
    if setup["driver"]:
        (folder / "nvidia-smi").write_text(SMI.format(**setup))
        (folder / "nvidia-smi").chmod(0o755)
    paths = {"PATH": str(folder), "PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    environment = os.environ | paths | {"CUDA_VISIBLE_DEVICES": visible}
    done = subprocess.run([sys.executable, "-c", ASK.format(index)], env=environment, capture_output=True, check=True)
    return json.loads(done.stdout), done.stderr.decode().strip(), asked.exists()


@pytest.mark.parametrize(
    ("setup", "memory"),
    [
        pytest.param({}, 16, id="one card"),
        pytest.param({"cards": [16, 24]}, 16, id="two cards are not summed"),
        pytest.param({"cards": [16, 24], "index": 1}, 24, id="a chosen card"),
        pytest.param({"cuda": None, "hip": "7.0", "driver": None}, 16, id="ROCm"),
        pytest.param({"driver": None}, 0, id="no driver"),
        pytest.param({"visible": ""}, 0, id="hidden cards"),
    ],
)
def test_the_memory_that_presets_see(tmp_path, setup, memory):
    found = {"memory_bytes": memory, "capability": 8.9 if memory else 0, "problem": None}
    assert ask(tmp_path, **setup) == (found, "", bool(memory))


@pytest.mark.parametrize(
    ("setup", "cause", "cure"),
    [
        ({"cards": [], "driver": "550.54"}, "Its driver is 550.54", "pip install torch==2.13.0+cu126 --index-url"),
        ({"cards": [], "driver": "470.1"}, "needs 580", "Update NVIDIA's driver to 580"),
        ({"cards": [], "driver": "570.1", "capability": 12.0}, "needs 580", "Update NVIDIA's driver to 580"),
        ({"cuda": None}, "for the CPU only", "torch==2.13.0+cu130"),
        ({"runs": False, "capability": 6.1}, "so old a card", "torch==2.13.0+cu126"),
        ({"runs": False}, "torch cannot run on it", "no kernel image"),
    ],
)
def test_a_card_that_torch_cannot_use_is_explained_once(tmp_path, setup, cause, cure):
    found, told, _ = ask(tmp_path, **setup)
    assert found["memory_bytes"] == 0 and told == found["problem"]
    assert told.startswith("The Card is not used, so models run on the CPU.") and cause in told and cure in told
