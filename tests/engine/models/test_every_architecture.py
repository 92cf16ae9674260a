"""Each causal architecture in transformers writes what `generate` does, or is refused with its reason.

A sample is raced, or all of them with SPECVIZ_TEST_ALL=1.
"""

import copy
import os
import random
import re

import pytest
import rejections
import shrunk
import tiny
import torch
import transformers
from places import ROOT
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)

from specviz import SpecvizError
from specviz.engine.jobs.race import race_events
from specviz.engine.models.store import ModelStore
from specviz.engine.paths import costs, kv_cache, transformers_forward
from specviz.host import instruction_sets

pytestmark = pytest.mark.long

# The penalty keeps a random model from repeating itself, which even a broken cache would get right.
WRITING = {"max_new_tokens": 12, "repetition_penalty": 3.0}
NO_ROLLBACK = ["blt", "cpmant", "openai-gpt", "prophetnet", "recurrent_gemma", "reformer", "xlnet"]
REFUSED = {
    **dict.fromkeys(NO_ROLLBACK, "cannot roll back"),
    **dict.fromkeys(["gemma4_assistant", "gemma4_unified_assistant"], "is a trained head .* Give it as the draft"),
    "xlm": "not a causal",
}
# Gemma 3n's vision tower needs timm, and MusicGen writes several streams of sound.
NOT_BUILT = {"gemma3n": "timm", "musicgen": "not a causal", "musicgen_melody": "not a causal"}
RACED = [kind for kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES if kind not in (*REFUSED, *NOT_BUILT)]
# One of each way to run and roll back, and a seeded draw of the rest.
ALWAYS = ["llama", "qwen3", "qwen3_next", "gemma3", "gpt2", "gpt_oss", "mamba", "mixtral", "rwkv", "zamba"]
SAMPLE = ALWAYS + random.Random(0).sample(sorted(set(RACED) - set(ALWAYS)), 20)
# Matrices that are multiplied by a forward of their own, and towers that text never reaches.
STAY_FLOAT = {"deepseek_v4": "o_a_proj", "dory": "lm_head", "ergo": "lm_head", "phi4_multimodal": "image_embed"}
STAY_FLOAT |= {"emu3": "vqmodel", "zamba": "x_proj_weight"}


@pytest.fixture
def store(monkeypatch):
    """Dropping a store is far quicker than evicting from one."""
    monkeypatch.setattr(costs, "DRAFTING_WIDTHS", [1, 2])
    store = ModelStore()
    store.preparer = tiny.STORE.preparer
    return store


def as_published(kind):
    wrapped = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return shrunk.network(kind, transformers.AutoModelForImageTextToText) if wrapped else shrunk.network(kind)


def race(store, target, draft):
    request = tiny.request(target=target, draft=draft, draft_length=3, draft_quantization="int8", **WRITING)
    return tiny.collect(race_events(store, request))


def uncached(network, ids):
    return network(
        ids[None], use_cache=False, **transformers_forward.positions(network, 0, len(ids), ids.device)
    ).logits[0]


def float_matrices(network):
    """The names of the large weights, other than tables, that are not on the integer kernels."""
    return [
        f"{path}.{name}"
        for path, module in network.named_modules()
        for name, weight in module.named_parameters(recurse=False)
        if not isinstance(module, torch.nn.Embedding) and weight.dim() > 1 and min(weight.shape[-2:]) >= 32
    ]


@pytest.mark.skipif(bool(instruction_sets.uncovered()), reason="needs the integer kernels")
@pytest.mark.parametrize("kind", RACED if os.environ.get("SPECVIZ_TEST_ALL") else SAMPLE)
def test_a_race_against_a_blurred_int8_copy(kind, store, tmp_path):
    network, prompt = as_published(kind), torch.tensor(tiny.tokenizer().encode(tiny.PROMPT))
    blurred = shrunk.blur(copy.deepcopy(network), 0.1)
    summary = race(store, shrunk.saved(network, tmp_path), shrunk.saved(blurred, tmp_path)).summary()
    expected = network.generate(prompt[None], do_sample=False, **WRITING)[0, len(prompt) :].tolist()
    assert summary["plain"]["token_ids"] == expected
    assert summary["speculative"]["token_ids"] == expected and summary["speculative"]["rejected"]

    target, draft = store._models.values()
    assert not target.fallbacks and not draft.fallbacks and draft.path.name.startswith("int8 as")
    assert [name for name in float_matrices(draft.network) if STAY_FLOAT.get(kind, "?") not in name] == []
    with torch.inference_mode():
        ours, theirs = draft.path.open(len(prompt)).forward(prompt, 0, len(prompt)), uncached(blurred, prompt)
        # These fickle models magnify rounding, most of all by choosing other experts. A wrong weight gives over 1.
        assert ((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).median() < 0.5
        if kv_cache.has_state(target.network):
            logits = uncached(network, torch.tensor(rejections.TEXT[:36]))
            rejections.check_as_target(target, logits, 11)
            rejections.check_as_draft(target, logits)


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal(kind, store, tmp_path):
    with pytest.raises(SpecvizError, match=REFUSED[kind]):
        race(store, shrunk.saved(as_published(kind), tmp_path), "lookup")


@pytest.mark.parametrize("kind", NOT_BUILT)
def test_what_cannot_be_built_is_refused_from_its_config(kind, store, tmp_path):
    (tmp_path / "config.json").write_text(f'{{"model_type": "{kind}"}}')
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(SpecvizError, match=NOT_BUILT[kind]):
        race(store, str(tmp_path), "lookup")


def test_the_manual_gives_these_counts():
    manual = " ".join((ROOT / "docs" / "models.md").read_text().split())
    counts = re.search(r"Of the (\d+) causal architectures .*? (\d+) match and (\d+) are refused", manual)
    total = len(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
    assert tuple(map(int, counts.groups())) == (total, len(RACED), total - len(RACED))
    assert [kind for kind in (*REFUSED, *NOT_BUILT) if f"`{kind}`" not in manual] == []
