"""Gemma 4's assistants, held to transformers' candidate generator, which reads the target's own keys and values."""

import functools
import json
from pathlib import Path
from unittest import mock

import heads
import own_heads
import pytest
import torch
from own_heads import ASSISTANTS, assert_matches, changed, gemma
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.generation.candidate_generator import SinglePositionMultiTokenCandidateGenerator

import specviz
from specviz.analysis.comparison.recipes import recipes
from specviz.drafters.gemma4_assistant.runtime import AssistantHead
from specviz.engine.paths.check import relative_error
from specviz.record.comparison import Candidate


@functools.cache
def reference(name):
    """The draft, its target, the drafts that were made, and their logits."""
    target, assistant = map(AutoModelForCausalLM.from_pretrained, gemma(name))
    target.generation_config.max_length, assistant.generation_config.num_assistant_tokens = 200, 4

    def draft(text, _):
        parts = assistant, target.get_input_embeddings(), target.generation_config
        options = {"output_hidden_states": True, "return_shared_kv_states": True, "use_cache": False}
        outputs = target(torch.tensor([text[:-1]]), **options)
        generator = SinglePositionMultiTokenCandidateGenerator(*parts)
        ids, (logits,) = generator.get_candidates(torch.tensor([text]), {}, outputs, False, 0)
        if assistant.masked_embedding:  # it gives the tokens that it did not score a floor, where the engines give -inf
            logits = logits.masked_fill(logits == logits.amin(1, keepdim=True), -torch.inf)
        return ids[0, len(text) :].tolist(), logits

    return *gemma(name)[::-1], *own_heads.through_rejections(draft)


@pytest.mark.parametrize("name", ASSISTANTS)
def test_its_logits_are_transformers_and_an_off_by_one_is_caught(name):
    found, step = reference(name), AssistantHead.step
    assert_matches(*found)
    sliding, full, last = heads.source(*found[:2]).taps
    for taps in ((sliding - 1, full, last), (sliding, full - 1, last), (sliding, full, last - 2)):
        with pytest.raises(AssertionError, match="not close"):
            assert_matches(*found, taps=taps)

    def early(head, *inputs, position_ids, **rest):
        return step(head, *inputs, position_ids=position_ids - 1, **rest)

    with mock.patch.object(AssistantHead, "step", early), pytest.raises(AssertionError, match="not close"):
        assert_matches(*found)


@pytest.mark.parametrize(("name", "quantization"), [("E2B", "none"), *((name, "int8") for name in ASSISTANTS)])
def test_it_races_and_its_score_gives_that_race(name, quantization, tmp_path):
    target, draft = (changed(each, {"dtype": "bfloat16"}) for each in gemma(name))
    own_heads.assert_the_score_gives_the_race(target, draft, quantization).save(tmp_path / "saved.json")
    assert specviz.load(tmp_path / "saved.json").candidates[0].method == "gemma4_assistant"
    *_, drafts, expected = reference(name)
    found = heads.our_logits(draft, target, drafts, quantization=quantization)
    assert relative_error(found.where(expected.isfinite(), 0), expected.where(found.isfinite(), 0)) < 0.2


def test_it_never_drafts_the_tokens_that_it_suppresses():
    draft, target, drafts, expected = reference("12B")
    draft = changed(draft)
    Path(draft, "generation_config.json").write_text(json.dumps({"suppress_tokens": [3, 260]}))
    assert_matches(draft, target, drafts, expected.index_fill(1, torch.tensor([3, 260]), -torch.inf))


@pytest.mark.parametrize(
    ("config", "text", "cause"),
    [
        ({"backbone_hidden_size": 1536}, {}, "a hidden size of 1536, not 64"),
        ({}, {"vocab_size": 512}, "a vocabulary of 512, not 264"),
        ({}, {"num_global_key_value_heads": 2}, "full_attention key heads to be 2 of size 32, not 1 of size 32"),
        ({}, {"final_logit_softcapping": 30.0}, "'final_logit_softcapping', which is not supported"),
        ({}, {"attn_logit_softcapping": 50.0}, "'attn_logit_softcapping', which is not supported"),
        ({"quantization_config": {"quant_method": "awq"}}, {}, "'quantization_config', which is not supported"),
    ],
)
def test_an_assistant_that_does_not_fit_is_named_from_its_config_alone(config, text, cause):
    target, draft = gemma("31B")
    with pytest.raises(specviz.SpecvizError, match=cause):
        specviz.race("Hi", target, changed(draft, config, text, lambda weights: {}))


def test_every_key_that_transformers_writes_is_accepted():
    draft, target, drafts, expected = reference("E2B")
    written = AutoConfig.from_pretrained(draft).to_dict()
    assert_matches(changed(draft, written), target, drafts, expected)


def test_other_mistakes_are_named():
    target, draft = gemma("31B")
    with pytest.raises(specviz.SpecvizError, match="a Gemma 4, not 'llama'"):
        specviz.race("Hi", heads.target(), draft)
    with pytest.raises(specviz.SpecvizError, match="Give it as the draft"):
        specviz.race("Hi", draft, "lookup")
    with pytest.raises(specviz.SpecvizError, match=r"see pre_projection\.weight"):
        heads.source(changed(draft, weights=lambda held: {k: held[k] for k in held if "pre_proj" not in k}), target)


def test_its_serving_commands_and_that_the_script_runs(capsys):
    target, draft = gemma("E2B")
    code = {each.engine: each.code for each in recipes(target, Candidate(draft, method="gemma4_assistant"), 3)}
    assert json.dumps({"method": "mtp", "model": draft, "num_speculative_tokens": 3}) in code["vLLM"]
    assert f"--speculative-algorithm NEXTN --speculative-draft-model-path {draft} " in code["SGLang"]
    assert "-md draft-" in code["llama.cpp"] and "--spec-type draft-mtp " in code["llama.cpp"]
    exec(code["transformers"].replace("max_new_tokens=64", "max_new_tokens=6"), {})
    texts = [line.partition(" s ")[2] for line in capsys.readouterr().out.splitlines()]
    assert len(texts) == 3 and len(set(texts)) == 1
