"""What only a real GPU can show: a model of full size, and the use of memory. Needs no network or Gradio."""

import gc

import on_gpu
import pytest
import scripted
import tiny
import torch
from on_gpu import CUDA

from specviz.engine.models import load, synthetic
from specviz.engine.paths import tune
from specviz.engine.paths.cuda import graphs
from specviz.host import gpu
from specviz.record import events

pytestmark = pytest.mark.skipif(not torch.cuda.is_available() or on_gpu.VIRTUAL, reason="needs a real CUDA GPU")


def race(target, draft, **options):
    return scripted.race(target, draft, prompt=synthetic.prompt(40), **options)


@pytest.mark.parametrize("quantization", ["none", "nf4", "int8"])
def test_a_long_race_accepts_what_its_models_were_built_to(quantization):
    target, draft = events.finish(synthetic.pair(tiny.STORE.preparer, "tiny", 0.75, quantization, CUDA))
    assert on_gpu.FUSED in target.path.name and not target.fallbacks and draft.describe_path() == on_gpu.DENSE
    summary = race(target, draft, max_new_tokens=600).summary()
    assert summary["identical"]
    assert 0.65 < summary["speculative"]["alpha"] < 0.85


def test_greedy_lanes_are_identical_for_2000_tokens_where_near_ties_are_common(real_timing):
    if on_gpu.nf4_path() != on_gpu.KERNEL:
        pytest.skip("this card has no NF4 kernel")
    vocabulary = events.finish(synthetic.untuned_pair("tiny", 1, "none", CUDA))[0].vocabulary
    target = load.as_model("random", synthetic.build("7B", "nf4", CUDA), vocabulary, "nf4", 1)
    draft = load.as_model("draft", synthetic.build("tiny draft", "none", CUDA), vocabulary, "none", 1)
    for model in (target, draft):
        events.finish(tune.warm_up(model))
    assert target.describe_path() == on_gpu.KERNEL
    run = race(target, draft, max_new_tokens=2000)
    assert min(token.gap for token in run.plain.text_tokens()) < 0.01
    assert run.summary()["identical"]


def test_dropping_spare_caches_gives_their_memory_back():
    target, draft = events.finish(synthetic.pair(tiny.STORE.preparer, "tiny", 0.75, "none", CUDA))
    race(target, draft)
    gc.collect()
    kv = torch.cuda.memory_allocated()
    graphs.drop_spare_caches(target.path)
    assert torch.cuda.memory_allocated() < kv


@torch.inference_mode()
def test_a_long_prompt_never_holds_all_its_attention_scores():
    target, _ = events.finish(synthetic.pair(tiny.STORE.preparer, "tiny", 0.75, "none", CUDA))
    tokens, heads = 8192, target.network.config.num_attention_heads
    cache = target.path.open(tokens)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    cache.forward(torch.arange(tokens, device=CUDA) % target.vocab_size, 0, 1)
    assert torch.cuda.max_memory_allocated() - before < heads * tokens**2  # half of what 16-bit scores would take


def test_presets_are_given_the_first_gpus_memory():
    assert gpu.find(0).memory_bytes == torch.cuda.get_device_properties(0).total_memory
