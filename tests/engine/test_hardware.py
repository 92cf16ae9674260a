import os
import subprocess
import sys

import pytest
import standin
import tiny
import torch

from specviz.engine import hardware
from specviz.engine.bench import peer
from specviz.engine.core import Engine
from specviz.errors import SpecvizError
from specviz.host import gpu, instruction_sets, machine
from specviz.record import events


@pytest.mark.parametrize(("threads", "ending"), [(1, " CPU, 1 thread"), (2, " CPU, 2 threads")])
def test_a_cpu_is_described_with_its_threads_counted(monkeypatch, threads, ending):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert hardware.describe(torch.device("cpu")).endswith(ending)


@pytest.mark.parametrize(
    ("asked", "quantization", "has_kernels", "device"),
    [
        ("auto", "auto", True, "cpu"),
        ("auto", "nf4", True, "cpu"),
        ("auto", "none", True, "mps"),
        ("auto", "auto", False, "mps"),
        ("mps", "auto", True, "mps"),
    ],
)
def test_a_mac_quantizes_on_its_cpu(monkeypatch, asked, quantization, has_kernels, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(instruction_sets, "uncovered", lambda: None if has_kernels else "no kernels")
    assert hardware.pick_device(asked, quantization).type == device


def test_on_a_mac_transformers_is_timed_on_the_same_device_as_our_lanes(monkeypatch):
    def load(name, quantization, device):
        yield from ()
        return device

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(instruction_sets, "uncovered", lambda: None)
    monkeypatch.setattr(peer, "_load", load)
    request = tiny.request(device="auto", quantization="none", draft="lookup")
    assert events.finish(peer.load_pair(request))[0].type == "mps"


@pytest.mark.parametrize(("quota", "lowered_to"), [(2, [2]), (None, []), (96, [])])
def test_threads_are_lowered_to_the_quota_and_never_raised(monkeypatch, quota, lowered_to):
    asked = []
    monkeypatch.setattr(machine, "cpu_quota", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    hardware.pick_device("cpu")
    assert asked == lowered_to


def test_an_unusable_card_is_explained_even_when_no_preset_is_asked_for(monkeypatch):
    asked = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(gpu, "find", lambda index: asked.append(index) or gpu.Gpu(problem="Update the driver."))
    assert hardware.pick_device("auto").type != "cuda" and asked == [0]
    with pytest.raises(SpecvizError, match=r"no device 'cuda' here.*Update the driver"):
        hardware.pick_device("cuda")


@pytest.mark.parametrize(
    "message",
    [
        'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "c10/cuda/CUDACachingAllocator.cpp":1131, please report a bug',
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ],
)
def test_other_words_for_running_out_of_memory_get_the_same_message(message):
    def work():
        yield
        raise RuntimeError(message)

    with pytest.raises(SpecvizError, match="ran out of memory"):
        list(Engine().run(work()))


@pytest.mark.long
def test_no_library_fetches_a_kernel_from_the_hub():
    """bitsandbytes asks for one only on some CPUs, so its request is also made here, as is transformers'."""
    code = """
import contextlib, specviz.engine.core, bitsandbytes, kernels
from transformers.integrations import hub_kernels
assert hub_kernels.lazy_load_kernel(next(iter(hub_kernels._HUB_KERNEL_MAPPING))) is None
with contextlib.suppress(Exception):
    kernels.get_kernel("kernels-community/quantization-bitsandbytes", version=1)
"""
    asked = []
    with standin.serving(lambda method, path, body: (asked.append(path), (404, {}))[1]) as hub:
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"HF_ENDPOINT": hub}, check=True)
    assert asked == []
