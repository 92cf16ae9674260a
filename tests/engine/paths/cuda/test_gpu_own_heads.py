"""Published MTP layers and Gemma's assistants on a GPU, real or virtual. Their targets run without graphs."""

import on_gpu
import own_heads
import pytest

pytestmark = on_gpu.needs_cuda
NAMES = ("Qwen3.5", "Qwen3-Next", "GLM-4.7-Flash", "GLM-5.2", "DeepSeek-V3.2", "E2B")


@pytest.mark.parametrize(("name", "quantization"), [*((name, "none") for name in NAMES), ("12B", "nf4")])
def test_its_steps_are_graphs(name, quantization):
    target, draft = (own_heads.with_mtp(name), "mtp") if name in own_heads.MTP else own_heads.gemma(name)
    run, _ = on_gpu.race(target, draft, quantization=quantization, temperature=12, seed=1)
    assert run.setup.draft_path == on_gpu.HEAD
    assert run.summary()["identical"] and run.summary()["speculative"]["accepted"]
