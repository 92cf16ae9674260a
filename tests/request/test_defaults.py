"""The page, the terminal, Python and `/race` have one set of defaults."""

import json

import pytest
import served
import tiny
from gradio_client import Client

import specviz
from specviz.cli import main
from specviz.host import gpu, instruction_sets
from specviz.request import presets
from specviz.ui.server import limits
from specviz.ui.server.service import Service


@pytest.mark.skipif(bool(instruction_sets.uncovered()) or bool(gpu.find(0).memory_bytes), reason="for a CPU")
def test_every_way_in_races_int8_and_samples_the_same_text_in_both_lanes(capsys):
    asked = {"max_new_tokens": 24, "temperature": 1.0, "seed": 3}
    run = specviz.race(tiny.PROMPT, **tiny.pair(), **asked)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (asked | tiny.pair()).items()]
    main(["race", "--prompt", tiny.PROMPT, *flags, "--json"])
    summaries = [run.summary(), json.loads(capsys.readouterr().out)]
    with served.public_app() as demo:
        client = Client(demo.local_url, verbose=False)
        summaries += [client.predict(tiny.PROMPT, **asked, quantization=q, api_name="/race") for q in ("auto", "int8")]
        client.close()
    assert (run.setup.quantization, run.settings.draft_sampling) == ("int8", "shared")
    assert all(summary["identical"] for summary in summaries)
    assert len({summary["plain"]["text"] for summary in summaries}) == 1


@pytest.mark.parametrize(("gpu_gb", "precision"), [(0, instruction_sets.auto_quantization("cpu")), (24, "nf4")])
def test_a_public_server_offers_its_target_at_one_precision(monkeypatch, gpu_gb, precision):
    monkeypatch.setattr(gpu, "find", lambda index: gpu.Gpu(gpu_gb * 1e9, 8.9))
    assert Service(None, None, limits.PUBLIC).precisions == ["auto", precision]


@pytest.mark.parametrize("gpu_gb", [12, 16, 24, 80])
def test_the_qwen3_presets_do_not_think_unless_asked(monkeypatch, gpu_gb):
    monkeypatch.setattr(gpu, "find", lambda index: gpu.Gpu(gpu_gb * 1e9, 8.9))
    service = Service(None, None, limits.PUBLIC)
    on_the_page = service.request("Hi", service.targets[0], service.drafts[0], thinking="auto")
    assert presets.request("Hi").conversation.thinking == on_the_page.conversation.thinking == "off"
    assert presets.request("Hi", thinking="on").conversation.thinking == "on"
    assert presets.request("Hi", "my/own").conversation.thinking == "auto"


def test_the_default_space_can_compare_draft_models_without_thinking(monkeypatch):
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    assert len(presets.fitting()[0].drafts) >= 2 and presets.request("Hi").conversation.thinking == "off"


def test_an_owners_preset_says_what_auto_means(tmp_path, monkeypatch):
    entry = 'device = "cpu"\nmemory_gb = 0\ntarget = "my/big"\ndrafts = ["my/small"]\nquantization = "nf4"'
    (tmp_path / "presets.toml").write_text(f"[[preset]]\n{entry}")
    monkeypatch.setenv("SPECVIZ_PRESETS", str(tmp_path / "presets.toml"))
    assert presets.request("Hi", device="cpu").loading.quantization == "nf4"
    assert presets.request("Hi", device="cpu", quantization="none").loading.quantization == "none"


@pytest.mark.parametrize(("gpu_gb", "target"), [(15.6, "Qwen3-4B"), (34, "Qwen3-4B"), (6, "SmolLM2-1.7B-Instruct")])
def test_a_card_before_ampere_races_at_16_bits(monkeypatch, gpu_gb, target):
    monkeypatch.setattr(gpu, "find", lambda index: gpu.Gpu(gpu_gb * 1e9, 7.5))
    request = presets.request("Hi")
    assert request.target.endswith(target) and request.loading.quantization == "none"
    assert Service(None, None, limits.PUBLIC).precisions == ["auto", "none"]
