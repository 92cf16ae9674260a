"""The CUDA paths' housekeeping, with no GPU: spare caches, attention, number formats and requirements."""

import shutil
import sys
import sysconfig
import weakref

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from specviz.engine import hardware
from specviz.engine.models import checkpoint, load, sizing
from specviz.engine.paths import llama, transformers_forward, tune
from specviz.engine.paths.check import Mismatch
from specviz.engine.paths.cuda import graphs, support
from specviz.engine.paths.cuda.static import StaticPath
from specviz.engine.paths.transformers_forward import TransformersPath
from specviz.engine.text import Vocabulary
from specviz.record import events

CPU = torch.device("cpu")


def network():
    return AutoModelForCausalLM.from_pretrained(tiny.folder()).requires_grad_(False)


def test_spare_caches_are_reused_until_they_are_dropped():
    path = StaticPath(network())
    cache = path.open(20)
    cache.close()
    assert path.open(30) is cache
    cache.close()
    spare = weakref.ref(cache)
    del cache
    graphs.drop_spare_caches(TransformersPath(None))
    assert spare() is not None
    graphs.drop_spare_caches(path)
    assert spare() is None


def test_spare_caches_make_way_for_one_that_does_not_fit_beside_them():
    alive = weakref.WeakSet()

    class Fixed:
        decode_pass = None

        def __init__(self, capacity, taps):
            if alive:
                raise torch.OutOfMemoryError
            alive.add(self)

    pool = graphs.KVCachePool(Fixed, CPU)
    pool.open(512).close()
    in_use = pool.open(1024)
    with pytest.raises(torch.OutOfMemoryError):
        pool.open(2048)
    assert in_use.capacity == 1024


def test_loading_a_model_turns_off_cudnn_attention():
    torch.backends.cuda.enable_cudnn_sdp(True)
    load.as_model("tiny", network(), Vocabulary(tiny.tokenizer()), "none", 1)
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_on_a_gpu_each_head_attends_over_its_own_copy_of_the_keys(monkeypatch):
    model, ids = network(), torch.arange(20)
    expected = model(ids[None]).logits[0]
    layers = [llama.make_layer(b, lambda g: lambda x: torch.cat([f(x) for f in g], -1)) for b in model.model.layers]
    assert not llama.LlamaPath("llama", model, layers, model.lm_head).copies_keys
    with monkeypatch.context() as pretend:
        pretend.setattr(torch.Tensor, "is_cuda", True)
        cache = llama.LlamaPath("llama", model, layers, model.lm_head).open(20)
    attend, grouped = llama.functional.scaled_dot_product_attention, []

    def spy(queries, keys, values, mask, is_causal, enable_gqa):
        grouped.append(enable_gqa or keys.shape[1] != queries.shape[1])
        return attend(queries, keys, values, mask, is_causal=is_causal)

    monkeypatch.setattr(llama.functional, "scaled_dot_product_attention", spy)
    logits = torch.cat([cache.forward(ids[:12], 0, 12), cache.forward(ids[12:], 12, 8)])
    torch.testing.assert_close(logits, expected, atol=2e-3, rtol=1e-3)
    assert grouped == [False] * 4


@pytest.mark.parametrize(
    "recipe",
    [
        {"load_in_8bit": True},
        {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": torch.bfloat16},
    ],
    ids=["int8", "nf4"],
)
def test_a_ready_quantized_checkpoint_keeps_no_bfloat16_on_a_card_without_it(monkeypatch, tmp_path, caplog, recipe):
    saved = AutoModelForCausalLM.from_pretrained(
        tiny.folder("qwen2", dtype=torch.bfloat16), quantization_config=BitsAndBytesConfig(**recipe), device_map="cpu"
    )
    saved.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    monkeypatch.setattr(hardware, "compute_dtype", lambda device: torch.float16)
    loaded = load.load_network(events.finish(checkpoint.inspect(str(tmp_path))), tmp_path, "none", CPU)
    assert {parameter.dtype for parameter in loaded.parameters() if parameter.is_floating_point()} == {torch.float16}
    assert loaded.model.rotary_emb.inv_freq.dtype == torch.float32
    ids = torch.arange(4)[None]
    logits, expected = loaded(ids).logits, saved(ids).logits.detach()
    assert logits.dtype == torch.float16 and (logits - expected).norm() < 0.15 * expected.norm()
    assert not [record for record in caplog.records if "will be cast" in record.message]


@pytest.mark.parametrize(
    ("programs", "chosen", "headers", "advice"),
    [
        (["clang"], None, True, None),
        (["my-cc"], "my-cc", True, None),
        ([], None, True, "install gcc or clang"),
        (["gcc"], "my-cc", True, "point CC at one"),
        (["gcc"], None, False, "install python3-dev"),
    ],
)
def test_what_triton_lacks_is_the_reason_for_falling_back(monkeypatch, tmp_path, programs, chosen, headers, advice):
    pytest.importorskip("triton")

    monkeypatch.setattr(shutil, "which", lambda name: name if name in programs else None)
    monkeypatch.setenv("CC", chosen) if chosen else monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    (tmp_path / ("Python.h" if headers else "other.h")).touch()
    if advice is None:
        assert support.triton_obstacle() is None
    else:
        with pytest.raises(Mismatch, match=advice):
            tune._fused(tiny.model(tiny.folder()))


def test_a_missing_triton_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert "Triton is not installed" in str(support.triton_obstacle())


def test_auto_passes_over_a_card_that_torch_has_no_kernels_for(monkeypatch):
    def no_kernel(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert "no kernel image" in str(hardware.cuda_obstacle())
    assert hardware.pick_device("auto").type != "cuda"


def test_without_flash_attention_the_ordinary_forward_reads_no_prompt_on_shared_keys(monkeypatch):
    network, ids = AutoModelForCausalLM.from_pretrained(tiny.folder()), torch.arange(40)
    shared, attention = [], torch.nn.functional.scaled_dot_product_attention

    def watched(queries, keys, *rest, **options):
        shared.append(queries.shape[2] > 1 and keys.shape[1] < queries.shape[1])
        return attention(queries, keys, *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    expected = TransformersPath(network).open(40).forward(ids, 0, 3)
    assert any(shared)
    shared.clear()
    monkeypatch.setattr(transformers_forward, "lacks_flash_attention", lambda device: True)
    torch.testing.assert_close(TransformersPath(network).open(40).forward(ids, 0, 3), expected, atol=1e-3, rtol=1e-3)
    assert shared and not any(shared)


@pytest.mark.parametrize(("wanted", "room"), [(10e9, 17e9), (20e9, 34e9)])
def test_idle_models_make_way_so_that_one_card_can_hold_what_fits_on_it(monkeypatch, wanted, room):
    monkeypatch.setattr(hardware, "memory_bytes", lambda device: 40e9 if device.index is None else 20e9)
    every_gpu = torch.device("cuda")
    assert sizing.eviction_budget(sizing.budget_bytes(every_gpu), wanted, every_gpu) == pytest.approx(room)
