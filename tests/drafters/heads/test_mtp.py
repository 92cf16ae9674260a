"""MTP layers as they are published, held to two references.

transformers' candidate generator gives the first draft token, where it can run the layer. For every draft position
the layer is a model of its own in transformers, run on the whole text with no cache and wired as in vLLM 0.36.0.
"""

import functools
from unittest import mock

import heads
import own_heads
import pytest
import tiny
import torch
from own_heads import MTP, assert_matches, changed, through_rejections, with_mtp
from transformers import AutoConfig, AutoModelForCausalLM, DynamicCache
from transformers.generation.candidate_generator import MTPCandidateGenerator
from transformers.modeling_layers import MtpModel

import specviz
from specviz.drafters.mtp import Mtp
from specviz.drafters.spec import Measured
from specviz.engine.jobs.preview import preview
from specviz.engine.paths.check import relative_error
from specviz.record import events


@functools.cache
def reference(name):
    target = AutoModelForCausalLM.from_pretrained(with_mtp(name))
    layer, token_norm, state_norm, projection = own_heads.mtp_parts(name)

    def draft(text, _):
        states, ids, rows = target.model(torch.tensor([text[:-1]])).last_hidden_state, text[1:], []

        def share(indexer, inputs, indices):
            indices[:, len(text) - 1 :] = indices[:, len(text) - 2]

        shares = MTP[name][1].get("index_share_for_mtp_iteration")
        with layer.model.layers[0].self_attn.indexer.register_forward_hook(share) if shares else torch.no_grad():
            for _ in range(4):
                both = torch.cat([token_norm(target.model.embed_tokens(torch.tensor([ids]))), state_norm(states)], -1)
                last = layer.model(inputs_embeds=both @ projection.T, use_cache=False).last_hidden_state[:, -1:]
                rows.append(target.lm_head(last[0]))
                states, ids = torch.cat([states, last], 1), [*ids, int(rows[-1].argmax())]
        return ids[-4:], torch.cat(rows)

    return through_rejections(draft)


@pytest.mark.parametrize("name", MTP)
def test_its_logits_are_the_references_and_an_off_by_one_is_caught(name):
    found, forward = ("mtp", with_mtp(name), *reference(name)), MtpModel.forward_layer
    assert_matches(*found)
    with pytest.raises(AssertionError, match="not close"):
        assert_matches(*found, taps=(1,))

    def late(network, depth, states, positions, *rest, **named):  # rotary attention sees only distances
        return forward(network, depth, states, positions + (positions[0, 0] > 1), *rest, **named)

    with mock.patch.object(MtpModel, "forward_layer", late), pytest.raises(AssertionError, match="not close"):
        assert_matches(*found)


def test_shared_indices_change_every_draft_token_but_the_first():
    drafts, expected = reference("GLM-5.2")
    target = changed(with_mtp("GLM-5.2"), {"index_share_for_mtp_iteration": False})
    same = (heads.our_logits("mtp", target, drafts) - expected).abs().amax(1) < 2e-3
    assert same.tolist() == [True, False, False, False] * len(drafts)


@pytest.mark.parametrize("name", [name for name in MTP if not name.startswith("GLM-5")])
def test_the_printed_script_makes_transformers_draft_the_same_first_token(name):
    model = AutoModelForCausalLM.from_pretrained(with_mtp(name))
    model._keys_to_ignore_on_load_unexpected |= {r"model\.layers\.2\."}  # it knows only the published depths
    script = {"model": model}
    exec(Mtp().serving(Measured(1, "none", True, True)).transformers, script)
    generator, seen = MTPCandidateGenerator(model, model.generation_config, {}), [0]
    if name == "DeepSeek-V3.2":  # its own cache shifts the indexer's keys by one
        generator.mtp_cache = DynamicCache(config=model.config.get_mtp_config())

    def draft(text, matches):
        outputs = model(torch.tensor([text[:-1]]), output_hidden_states=True)
        outputs.hidden_states = (outputs.hidden_states[-1][:, seen[-1] :],)
        seen.append(len(text) - 1)
        given = {"position_ids": torch.arange(len(text))[None]}
        ids, logits = generator.get_candidates(torch.tensor([text]), given, outputs, False, matches)
        return ids[0, len(text) :].tolist(), logits[0]

    assert_matches("mtp", with_mtp(name), *through_rejections(draft))
    write = functools.partial(model.generate, torch.tensor([own_heads.PROMPT]), max_new_tokens=4)
    assert write(**script["speculating"]).equal(write())


@pytest.mark.parametrize(
    ("name", "quantization"), [*((name, "int8") for name in MTP), ("Qwen3.5", "none"), ("GLM-5.2", "none")]
)
def test_it_races_and_its_score_gives_that_race(name, quantization):
    target = changed(
        with_mtp(name), {"dtype": "bfloat16"}, {"dtype": "bfloat16"}, lambda held: {k: held[k].bfloat16() for k in held}
    )
    own_heads.assert_the_score_gives_the_race(target, "mtp", quantization)
    drafts, expected = reference(name)
    found = heads.our_logits("mtp", target, drafts, quantization=quantization)
    errors = torch.tensor([relative_error(*rows) for rows in zip(found.split(1), expected.split(1), strict=True)])
    assert errors.median() < 0.3  # a miswired head's is near 1, and rounding can change a row's experts or keys


@pytest.mark.parametrize("name", ["Qwen3.5", "DeepSeek-V3.2"])
def test_a_layer_in_fp8_is_multiplied_by_its_scales(name):
    def in_fp8(weights, widened=False):
        for key, weight in [item for item in weights.items() if item[0].endswith("_proj.weight")]:
            codes, scale = (weight * 64).to(torch.float8_e4m3fn), torch.full((1, 1), 1 / 64)
            weights |= {key: codes.float() * scale} if widened else {key: codes, f"{key}_scale_inv": scale}
        return weights

    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    drafts, _ = reference(name)
    expected = heads.our_logits("mtp", changed(with_mtp(name), weights=lambda w: in_fp8(w, True)), drafts)
    assert_matches("mtp", changed(with_mtp(name), config, weights=in_fp8), drafts, expected, draft_quantization="none")


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("Qwen3.5", {"mtp_num_hidden_layers": 0}, "has no MTP layers"),
        ("Qwen3.5", {"mtp_num_hidden_layers": 2}, "mtp_num_hidden_layers: 2"),
        ("Qwen3.5", {"mtp_use_dedicated_embeddings": True}, "mtp_use_dedicated_embeddings: True"),
        ("Qwen3.5", {"mtp_layer_types": ["linear_attention"]}, "mtp_layer_types"),
        ("Qwen3.5 MoE", {"mtp_num_experts": 8}, "mtp_num_experts: 8"),
        ("GLM-4.7-Flash", {"num_nextn_predict_layers": 0}, "has no MTP layers"),
        ("GLM-4.7-Flash", {"index_share_for_mtp_iteration": True}, "index_share_for_mtp_iteration"),
        ("GLM-4.7-Flash", {"model_type": "llama"}, r"a kind that is not supported \(llama\)"),
    ],
)
def test_a_key_that_is_not_honoured_is_named_before_any_weights_are_read(name, keys, cause):
    target = changed(with_mtp(name), text=keys, weights=lambda weights: {})
    with pytest.raises(specviz.SpecvizError, match=cause):
        specviz.race("Hi", target, "mtp")


def test_qwen4s_hyper_connections_are_refused():
    config = AutoConfig.for_model("qwen4_moe_text", num_hidden_layers=4, mtp_num_hidden_layers=1)
    with pytest.raises(specviz.SpecvizError, match="hyper-connections"):
        Mtp().build("Qwen4", config)


def test_it_is_sized_from_the_wrappers_config():
    _, layer = events.finish(preview(tiny.request(target=with_mtp("Qwen3.5")), ["mtp"]))
    one, *_ = own_heads.mtp_parts("Qwen3.5")
    assert layer.parameters == sum(each.numel() for each in one.model.layers.parameters()) + 3 * 64 + 64 * 128


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: {key: weights[key] for key in weights if "mtp" not in key}, "saved without its MTP layers"),
        (lambda weights: {key: weights[key] for key in weights if key != "mtp.norm.weight"}, "see layers.0.post_norm"),
        (lambda weights: weights | {"mtp.fc.SCB": torch.ones(64)}, "quantized.*SCB"),
        (lambda weights: weights | {"mtp.fc.weight": torch.ones(4096, 1)}, "quantized.*eh_proj"),
    ],
)
def test_weights_that_are_missing_or_packed_are_named(change, cause):
    with pytest.raises(specviz.SpecvizError, match=cause):
        heads.source("mtp", changed(with_mtp("Qwen3.5"), weights=change))
