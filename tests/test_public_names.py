"""The names that the manual has shown in a release. A program may rely on any of them."""

import inspect
from dataclasses import make_dataclass

import pytest
from places import FIXTURES

import specviz
from specviz import settings
from specviz.cli import parser
from specviz.recordings import recorded
from specviz.request import presets
from specviz.ui.app import TABS, build
from specviz.ui.server import api

SETTINGS = (
    "raw max_new_tokens draft_length temperature top_p top_k repetition_penalty lenience seed quantization "
    "draft_quantization draft_sampling thinking"
)
KEYS = {
    "run-v1.json": "speedup decode_speedup identical first_difference lenient seed prompt_tokens hardware target_path "
    "notes plain speculative",
    "comparison-v2.json": "rows verdict savings caveats draft draft_length recipes carries_over prompts asked skipped "
    "categories looping cut_off target hardware seed finished",
    "traffic-1.json": "rows verdict caveats",
}


def test_python_the_terminal_and_the_endpoint_take_every_setting():
    asked = ["prompt", "target", "draft", *SETTINGS.split(), "messages", "tools", "system"]
    endpoint = build("a/target", ["a/draft"], "127.0.0.1").get_api_info()["named_endpoints"]["/race"]
    assert [each["parameter_name"] for each in endpoint["parameters"]][: len(asked)] == asked
    assert list(inspect.signature(specviz.race).parameters)[:3] == asked[:3]
    assert {*asked, "device"} <= inspect.signature(specviz.race).parameters.keys()
    assert {*SETTINGS.split(), "device"} <= inspect.signature(specviz.compare).parameters.keys()
    for command in (["race", "--prompt", "Hi"], ["compare"], ["bench"]):
        assert settings.SETTINGS.keys() <= vars(parser().parse_args(command)).keys()
    with pytest.raises(TypeError, match="temprature"):
        specviz.race("Hi", temprature=1)


def test_a_new_setting_moves_no_parameter_of_the_endpoint(monkeypatch):
    def names():
        endpoint = build("a/target", ["a/draft"], "127.0.0.1").get_api_info()["named_endpoints"]["/race"]
        return [each["parameter_name"] for each in endpoint["parameters"]]

    before = names()
    grown = make_dataclass("Grown", [("min_p", float | None, None)], bases=(api.SavedSettings,), frozen=True)
    monkeypatch.setattr(api, "SavedSettings", grown)
    assert before[-2:] == ["system", "history"] and names() == [*before, "min_p"]


@pytest.mark.parametrize("name", KEYS)
def test_each_kind_of_file_is_loaded_summed_up_and_saved(name, tmp_path):
    result = specviz.load(FIXTURES / name)
    assert set(KEYS[name].split()) <= result.summary().keys()
    result.save(tmp_path / name)
    assert specviz.load(tmp_path / name) == result


@pytest.mark.parametrize("name", ["fields", "support", "summary", "code", "maths", "edit", "story", "loses", "lenient"])
def test_a_link_still_finds_its_recording(name):
    assert recorded.run(name).speculative.steps


def test_a_link_still_finds_its_tab():
    assert {"race", "how", "compare", "servers"} <= TABS.keys()


def test_an_owners_presets_file_is_still_read(tmp_path, monkeypatch):
    entry = 'device = "cpu"\nmemory_gb = 0\ntarget = "my/big"\ndrafts = ["my/small"]\ntokens_per_second = 5'
    (tmp_path / "presets.toml").write_text(f"[[preset]]\n{entry}")
    monkeypatch.setenv("SPECVIZ_PRESETS", str(tmp_path / "presets.toml"))
    request = presets.request("Hi", device="cpu")
    assert (request.target, request.drafter.name) == ("my/big", "my/small")
