"""The self-check passes correct paths at any precision, and catches planted faults."""

import functools

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from specviz.engine.models import load
from specviz.engine.paths import check, llama
from specviz.engine.paths.check import Mismatch, Reference
from specviz.engine.paths.cuda import graphs
from specviz.engine.paths.cuda.static import StaticPath
from specviz.engine.paths.transformers_forward import TransformersKVCache, TransformersPath
from specviz.engine.text import Vocabulary


@pytest.fixture(autouse=True)
def inference_mode():
    with torch.inference_mode():
        yield


@functools.cache
def loaded(quantization, name=None):
    """On bitsandbytes' own layers, as on a GPU."""
    name = name or tiny.folder()
    int8 = {"quantization_config": BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0), "device_map": "cpu"}
    with torch.inference_mode(False):
        network = AutoModelForCausalLM.from_pretrained(name, dtype="auto", **(int8 if quantization == "int8" else {}))
    return load.as_model(name, network.eval().requires_grad_(False), Vocabulary(tiny.tokenizer()), quantization, 1)


def lean_path(network):
    def join(group):
        return lambda x: torch.cat([layer(x) for layer in group], -1)

    return llama.LlamaPath(
        "llama", network, [llama.make_layer(block, join) for block in network.model.layers], network.lm_head
    )


def wrong_position(monkeypatch, network):
    forward = llama.LlamaKVCache.forward

    def restarting(self, ids, start, keep):
        if start:
            self.cos[start:], self.sin[start:] = self.cos[:-start].clone(), self.sin[:-start].clone()
        return forward(self, ids, start, keep)

    monkeypatch.setattr(llama.LlamaKVCache, "forward", restarting)
    return lean_path(network)


def no_mask(monkeypatch, network):
    monkeypatch.setattr(llama.LlamaKVCache, "_causal_mask", lambda self, start, end: None)
    return lean_path(network)


def no_rollback(monkeypatch, network):
    forward = TransformersKVCache.forward
    monkeypatch.setattr(
        TransformersKVCache, "forward", lambda self, ids, start, keep: forward(self, ids, len(self._ids), keep)
    )
    return TransformersPath(network)


def faint_trace(monkeypatch, network):
    """A rollback dims the values held by a fiftieth: far less than what two correct forwards may differ by."""
    forward = TransformersKVCache.forward

    def leaking(self, ids, start, keep):
        if 0 < start < len(self._ids):
            self._cache.cache.layers[-1].values *= 0.98
        return forward(self, ids, start, keep)

    monkeypatch.setattr(TransformersKVCache, "forward", leaking)
    return TransformersPath(network)


FAULTS = {
    wrong_position: "off by",
    no_mask: "off by",
    no_rollback: "rolled-back draft tokens",
    faint_trace: "rolled-back draft tokens",
}


@pytest.mark.parametrize("quantization", ["none", "int8"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, quantization, fault):
    model = loaded(quantization)
    reference = Reference(model)
    for correct in (lean_path, TransformersPath, StaticPath):
        reference.check(correct(model.network))
    with pytest.raises(Mismatch, match=FAULTS[fault]):
        reference.check(fault(monkeypatch, model.network))


def test_int8_passes_only_because_like_is_compared_with_like(monkeypatch):
    model = loaded("int8", tiny.folder(num_hidden_layers=4, dtype=torch.bfloat16))
    for block in model.network.model.layers:  # as in trained models, one huge channel coarsens the others' rounding
        block.input_layernorm.weight[0] = 30
        for layer in llama.linear_groups(block)[0]:
            layer.weight[:, 0] = 0
    Reference(model).check(lean_path(model.network))
    monkeypatch.setattr(check, "_dequantized_matmul", lambda layer, inputs, rounded: rounded)
    with pytest.raises(Mismatch, match="off by"):
        Reference(model).check(lean_path(model.network))


def test_no_cache_is_shared_between_the_real_int8_products_and_the_dequantized_ones(monkeypatch):
    model = loaded("int8")
    layer, warmed = model.network.model.layers[0].mlp.up_proj, []
    monkeypatch.setattr(
        graphs.GraphedKVCache, "warm", lambda self, _: warmed.append((self, bool(layer._forward_hooks)))
    )
    path, reference = StaticPath(model.network), Reference(model)
    reference.check(path)
    reference.check(path)
    dequantized = {cache for cache, hooked in warmed if hooked}
    real = {cache for cache, hooked in warmed if not hooked}
    assert len(dequantized) == 2 and not dequantized & real
    assert path.open(12) in real and not layer._forward_hooks


def test_a_path_that_never_repeats_itself_exactly_is_not_blamed_on_its_rollback(monkeypatch):
    forward, noise = TransformersKVCache.forward, torch.Generator().manual_seed(0)

    def unsteady(self, ids, start, keep):
        logits = forward(self, ids, start, keep)
        return logits * (1 + 5e-4 * torch.randn(logits.shape, generator=noise))

    monkeypatch.setattr(TransformersKVCache, "forward", unsteady)
    model = loaded("none")
    Reference(model).check(model.path)
    with pytest.raises(Mismatch, match="rolled-back draft tokens"):
        Reference(model).check(faint_trace(monkeypatch, model.network))
