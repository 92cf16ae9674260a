"""Proof that the GPU tests can fail. Several of these faults leave the text right, and show only as a fallback."""

import inspect
import textwrap

import on_gpu
import pytest
import tiny
import torch

pytest.importorskip("triton")

import test_gpu_kernels

from specviz.drafters.heads import state
from specviz.engine.decoding import sampling
from specviz.engine.paths.cuda import capture, fused, nf4_kernel

pytestmark = pytest.mark.skipif(not on_gpu.VIRTUAL, reason="needs --virtual-gpu: these could crash a real one")

FAULTS = {  # where, the code that is replaced, what replaces it, and how the test fails
    "a graph's input is rebound": (
        (capture.GraphedStep, "__call__"),
        ("self._start.fill_(start)", "self._start = self._start * 0 + start"),
        "had been freed",
    ),
    "a graph's output is not copied": ((capture.GraphedStep, "__call__"), ("output.clone()", "output"), "fell back"),
    "a pass syncs": ((fused.FusedKVCache, "decode_pass"), ("model, rows =", "int(start); model, rows ="), "synchroniz"),
    "a step syncs": (
        (sampling.Sampler, "draw"),
        ("if self.settings", "float(probs[0, 0])\n    if self.settings"),
        "syncs in",
    ),
    "a tensor stays on the host": ((sampling.Sampler, "rolls"), ("count, device=self._device", "count"), "same device"),
    "a head syncs": ((state.HeadState, "_seek"), ("if start.is_cuda", "if False"), "fell back"),
    "a tile is too short": ((fused.FusedKVCache, "_tile"), ("(WIDEST, ", "(13, "), "out of bounds"),
    "the PTX is wrong": ((nf4_kernel, "inline_ptx"), ("SCALE_PTX", "SCALE_PTX.replace('8000', '3f80')"), "was off by"),
}


def plant(monkeypatch, owner, name, old, new):
    source, scope = textwrap.dedent(inspect.getsource(getattr(owner, name))), {}
    assert old in source
    exec(source.replace(old, new), vars(inspect.getmodule(owner)), scope)
    monkeypatch.setattr(owner, name, scope[name])


@pytest.fixture(autouse=True)
def models_of_its_own():
    tiny.STORE.clear()
    yield
    tiny.STORE.clear()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_race_fails(monkeypatch, fault):
    place, change, failure = FAULTS[fault]
    plant(monkeypatch, *place, *change)
    with pytest.raises((AssertionError, RuntimeError), match=failure):
        on_gpu.checked_race(on_gpu.ready_quantized(), on_gpu.eagle3(), (on_gpu.KERNEL, on_gpu.HEAD), max_new_tokens=4)


def test_graphs_that_share_a_cublas_workspace_fail(monkeypatch):
    plant(monkeypatch, capture, "_own_workspace", "torch._C._cuda_clearCublasWorkspaces()", "pass")
    with pytest.raises(RuntimeError, match="had been freed"), torch.inference_mode():
        test_gpu_kernels.test_a_graph_outlives_one_captured_before_it()
