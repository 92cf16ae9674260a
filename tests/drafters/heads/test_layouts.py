"""The layouts that heads are published in, with tiny random weights, on targets of the real depth.

Each gives `plain_forward`'s logits, at every draft position and through rejections, or is refused for its reason.
"""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

import heads
import pytest
import tiny
import torch
from heads import MARKOV, SELECTOR, WORDS
from plain_forward import FULL, Facts, Forward
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

import specviz
from specviz import drafters
from specviz.drafters.spec import Measured

IDS = "eagle_aux_hidden_state_layer_ids"
SLIDING, WHOLE = "sliding_attention", "full_attention"
COMMON = heads.SHAPE | {"attention_dropout": 0.0, "hidden_act": "silu", "initializer_range": 0.02, "use_cache": True}
COMMON |= {"bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": False, "transformers_version": "4.57.3"}
COMMON |= {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "max_position_embeddings": 131072}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3["original_max_position_embeddings"] = 8192
YARN = {"rope_type": "yarn", "factor": 32.0, "beta_fast": 32.0, "beta_slow": 1.0, "truncate": False}
YARN["original_max_position_embeddings"] = 4096
MODELOPT = {"use_aux_hidden_state": True, "use_input_layernorm_in_first_layer": True, "use_last_layernorm": True}
MODELOPT["use_mtp_layernorm"] = False
REDUCED = {"lm_head.weight": (96, 64)}
OWN_TABLES = {"embed_tokens.weight": (WORDS, 64), "lm_head.weight": (WORDS, 64)}


@dataclass
class Layout:
    depth: int  # of its target
    config: dict
    shapes: dict
    facts: Facts
    quirks: tuple = ()
    saved_as: dict = field(default_factory=dict)  # the prefixes that its file has in place of the usual ones
    file: str = "model.safetensors"


def eagle3_shapes(qk_norms=False, more=REDUCED):
    wide = {f"layers.0.self_attn.{name}_proj.weight": (64 if name == "q" else 32, 128) for name in "qkv"}
    return heads.decoder_shapes(1, 3, qk_norms=qk_norms) | wide | {"layers.0.hidden_norm.weight": (64,)} | more


def specforge(depth, facts, quirks=(), shapes=None, file="model.safetensors", **keys):
    own = {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama", "num_hidden_layers": 1}
    config = COMMON | own | {"draft_vocab_size": 96, "torch_dtype": "bfloat16", "rope_scaling": None} | keys
    return Layout(depth, config, shapes or eagle3_shapes(), facts, quirks, {"layers.0.": "midlayer."}, file)


def speculators(method, depth, facts, shapes, quirks=("sglang_layout",), layer=(), verifier=(), **keys):
    about = {"algorithm": method, "default_proposal_method": "greedy", "proposal_methods": [{"speculative_tokens": 3}]}
    about["verifier"] = {"architectures": list(verifier), "name_or_path": "org/target"}
    layers = {"model_type": "llama", "num_hidden_layers": len(facts.attention) or 1, "pretraining_tp": 1}
    config = {"speculators_model_type": method, "speculators_version": "0.5.0", "speculators_config": about}
    config |= {"transformer_layer_config": COMMON | layers | dict(layer), "target_hidden_size": None}
    return Layout(
        depth, config | {"draft_vocab_size": 96, "auto_map": {"": "config.Config"}} | keys, shapes, facts, quirks
    )


def z_lab(depth, facts, own=(), method="dflash", quirks=(), more=(), biases=False, **keys):
    """`own` goes in `dflash_config`, where an id is that of the layer before the tap."""
    layers = len(facts.attention)
    own = {"mask_token_id": 3, "target_layer_ids": [tap - 1 for tap in facts.taps], **dict(own)}
    config = {"architectures": ["DFlashDraftModel"], "model_type": "qwen3", "dflash_config": own, "block_size": 16}
    config |= {"num_hidden_layers": layers, "num_target_layers": depth, "max_window_layers": layers}
    config |= {"layer_types": [WHOLE] * layers, "sliding_window": None, "use_sliding_window": False}
    shapes = heads.block_shapes(method, layers, len(facts.taps), biases=biases) | dict(more)
    return Layout(depth, COMMON | config | {"attention_bias": biases} | keys, shapes, facts, quirks)


def sliding(window, *kinds):
    return {"layer_types": list(kinds), "sliding_window": window, "use_sliding_window": True}


FIVE = (2, 10, 18, 26, 34)
AUTHORS = {"max_position_embeddings": 2048, "rope_theta": None, "head_dim": None, "rms_norm_eps": 1e-5}
AUTHORS_FACTS = Facts((2, 16, 29), rope={"rope_type": "default", "rope_theta": 1e4}, eps=1e-5)
DSPARK = MARKOV | {"enable_confidence_head": True, "confidence_head_with_markov": True}
RADIX = DSPARK | {"attention_mode": "gqa", "confidence_head_alpha": 1.0, "projector_type": "dspark", "mask_token_id": 3}
RADIX["target_layer_ids"] = [5, 19, 33, 47, 61]
MUSE = {"architectures": ["MuseGlimmerAssistantModel"], "model_type": "muse_glimmer_assistant", "vocab_size": None}

LAYOUTS = {
    "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B": specforge(
        32, AUTHORS_FACTS, ("sglang_class",), file="pytorch_model.bin", architectures=["LlamaForCausalLM"], **AUTHORS
    ),
    "lmsys/sglang-EAGLE3-LLaMA3.1-Instruct-8B": specforge(32, AUTHORS_FACTS, file="pytorch_model.bin", **AUTHORS),
    "AngelSlim/Qwen3-8B_eagle3": specforge(36, Facts((2, 18, 33)), max_window_layers=36, use_sliding_window=False),
    "Tengyunw/qwen3_30b_moe_eagle3": specforge(48, Facts((2, 24, 45)), max_window_layers=36, sliding_window=None),
    "AngelSlim's qwen3 head with no q_norm": specforge(36, Facts((2, 18, 33)), model_type="qwen3"),
    "AvitoTech/avibe-eagle": specforge(36, Facts((2, 18, 33)), num_hidden_layers=36, decoder_start_token_id=1),
    "zhuyksir/EAGLE3-gpt-oss-20b-bf16": specforge(
        24, Facts((2, 12, 22)), ("vllm_taps",), eagle_config={IDS: [1, 11, 21]}
    ),
    "EAGLE-3 with ids only at the top level": specforge(24, Facts((1, 9, 24)), ("sglang_taps",), **{IDS: [24, 1, 9]}),
    "SpecForge's EAGLE-3.1": specforge(
        36,
        Facts((2, 18, 33), norm_output=True),
        shapes=eagle3_shapes() | {f"fc_norm.{index}.weight": (64,) for index in range(3)},
        fc_norm=True,
        norm_output=True,
    ),
    "nvidia/Qwen3-30B-A3B-Thinking-2507-Eagle3": specforge(
        48,
        Facts((2, 24, 45), rope=LLAMA3 | {"rope_theta": 5e5}),
        shapes=eagle3_shapes(more={}),
        eagle_config=MODELOPT | {IDS: [1, 44, 23]},
        draft_vocab_size=WORDS,
        rope_scaling=LLAMA3,
        rope_theta=5e5,
    ),
    "nvidia/gpt-oss-120b-Eagle3-v3": specforge(
        36,
        Facts((24, 30, 36), rope=YARN | {"rope_theta": 5e5}),
        shapes=eagle3_shapes(more={"input_norm.weight": (192,)}),
        eagle_config=MODELOPT
        | {IDS: [24, 30, 36], "norm_before_fc": True, "next_layer_regular": True}
        | {"parallel_draft_step": 1, "parallel_draft_heads_num_layers": 1},
        draft_vocab_size=WORDS,
        norm_before_fc=True,
        rope_scaling=YARN,
        rope_theta=5e5,
        **{IDS: [24, 30, 36]},
    ),
    "RedHatAI/Qwen3-8B-speculator.eagle3": speculators(
        "eagle3",
        36,
        Facts((2, 18, 33), norm_before_residual=True),
        eagle3_shapes(more=OWN_TABLES | REDUCED),
        norm_before_residual=True,
        has_no_defaults_at_init=False,
    ),
    "RedHatAI/gemma-4-31B-it-speculator.eagle3": speculators(
        "eagle3",
        60,
        Facts((2, 30, 57), norm_before_residual=True),
        eagle3_shapes(more=OWN_TABLES | REDUCED),
        norm_before_residual=True,
        embed_requires_grad=False,
        **{IDS: [2, 30, 57]},
    ),
    "trained by speculators 0.3.0": speculators(
        "eagle3", 36, Facts((2, 18, 33)), eagle3_shapes(), verifier=["LlamaForCausalLM"], speculators_version="0.3.0"
    ),
    "z-lab/Qwen3-8B-DFlash-b16": z_lab(36, Facts(FIVE, (FULL,) * 5)),
    "z-lab/Qwen3.5-9B-DFlash": z_lab(
        32,
        Facts(tuple(range(2, 31, 4)), ((9, True),) * 5 + (FULL,)),
        {"block_size": 16},
        block_size=None,
        **sliding(9, *[SLIDING] * 5, WHOLE),
    ),
    "z-lab/gemma4-12B-it-DFlash": z_lab(
        48,
        Facts((2, 11, 20, 28, 37, 46), ((9, True),) * 4 + (FULL,), soft_cap=2.0),
        final_logit_softcapping=2.0,
        tie_word_embeddings=True,
        **sliding(9, *[SLIDING] * 4, WHOLE),
    ),
    # transformers' window is one token wider than the engines' for the same setting.
    "meta-models/Muse-Glimmer-30B-assistant": replace(
        z_lab(
            52,
            Facts((2, 14, 26, 38, 50), ((10, False),) * 5),
            dflash_config=None,
            mask_token_id=3,
            target_layer_ids=[1, 13, 25, 37, 49],
            **MUSE | sliding(9, *[SLIDING] * 5),
        ),
        saved_as={"fc.": "encoder.fc.", "hidden_norm.": "encoder.output_norm_enc."},
    ),
    # test_heads.py holds a window that the text outgrows to speculators itself.
    "RedHatAI/Qwen3-30B-A3B-speculator.dflash": speculators(
        "dflash",
        48,
        Facts((1, 12, 23, 34, 45), ((2048, True),) * 5),
        heads.block_shapes("dflash", 5, 5) | REDUCED,
        layer={"layer_types": [SLIDING] * 5, "sliding_window": 2048},
        aux_hidden_state_layer_ids=[1, 12, 23, 34, 45],
        block_size=16,
        mask_token_id=3,
        max_anchors=1024,
        sliding_window_non_causal=False,
    ),
    "speculators' DFlash with full attention": speculators(
        "dflash",
        24,
        Facts((2, 24), (FULL,) * 2),
        heads.block_shapes("dflash", 2, 2) | REDUCED,
        ("sglang_layout", "vllm_causal"),
        aux_hidden_state_layer_ids=[24, 2],
        block_size=16,
        mask_token_id=3,
    ),
    "ModelOpt's causal DFlash": z_lab(
        36, Facts(FIVE, ((None, True),) * 2), {"causal": True}, quirks=("sglang_unread",)
    ),
    "ModelOpt's DFlash with use_swa": z_lab(
        36,
        Facts(FIVE, ((6, False),) * 2),
        {"causal": False, "use_swa": True, "swa_window_size": 6},
        quirks=("sglang_unread",),
    ),
    "DFlash with use_swa and no layer_types": z_lab(
        36,
        Facts(FIVE, ((6, False),) * 2),
        {"use_swa": True},
        quirks=("sglang_unread",),
        **sliding(6) | {"layer_types": None},
    ),
    "DFlash with is_causal ahead of causal": z_lab(
        36,
        Facts(FIVE, ((6, False), FULL)),
        {"causal": True, "swa_window_size": 6},
        is_causal=False,
        **sliding(20, SLIDING, WHOLE),
    ),
    "DFlash with scaled values, interleaved RoPE and a mask embedding": z_lab(
        36,
        Facts(FIVE, (FULL,) * 2, value_scale=0.6, interleaved=True),
        {"attention_value_scale": 0.6},
        more={"mask_embedding": (64,)},
        biases=True,
        is_neox_style=False,
    ),
    "z-lab/gpt-oss-20b-DFlash": z_lab(24, Facts((2, 7, 12, 17, 22), (FULL,) * 8), biases=True),
    "AngelSlim's DFlash": z_lab(
        36,
        Facts(FIVE, (FULL,) * 5),
        quirks=("vllm_class", "sglang_class"),
        architectures=["QwenDFlashDraftModel"],
        num_anchors=512,
        loss_decay_gamma=7.0,
        attention_backend="flex_attention",
        lm_head_key="lm_head.weight",
    ),
    "deepseek-ai/dspark_qwen3_8b_block7": z_lab(
        36,
        Facts(FIVE, (FULL,) * 5, from_anchor=True),
        method="dspark",
        more=OWN_TABLES,
        architectures=["Qwen3DSparkModel"],
        dflash_config=None,
        block_size=7,
        mask_token_id=3,
        num_anchors=512,
        target_layer_ids=[1, 9, 17, 25, 33],
        **DSPARK,
    ),
    "RadixArk/Qwen3.8-27B-DSpark": z_lab(
        64,
        Facts((6, 20, 34, 48, 62), (FULL,) * 5, YARN | {"rope_theta": 1e6}, from_anchor=True),
        RADIX,
        "dspark",
        architectures=["DSparkDraftModel"],
        dspark_config=RADIX,
        block_size=7,
        training_block_size=16,
        draft_vocab_size=WORDS,
        rope_scaling=YARN,
        rope_parameters=YARN | {"rope_theta": 1e6},
        **RADIX,
    ),
    "speculators' DSpark": speculators(
        "dspark",
        36,
        Facts(FIVE, (FULL,) * 2),
        heads.block_shapes("dspark", 2, 5),
        (),
        {"model_type": "qwen3"},
        architectures=["DSparkDraftModel"],
        aux_hidden_state_layer_ids=list(FIVE),
        draft_vocab_size=WORDS,
        block_size=8,
        mask_token_id=3,
        **DSPARK,
    ),
    "z-lab/Qwen3.8-27B-DFlash2": z_lab(
        64,
        Facts((6, 20, 34, 48, 62), ((9, False),) * 5),
        SELECTOR | {"block_size": 8},
        "dflash2",
        architectures=["DFlash2DraftModel"],
        block_size=None,
        is_causal=False,
        **sliding(9, *[SLIDING] * 5),
    ),
    "DFlash2 with scaled embeddings and logits": z_lab(
        36,
        Facts(FIVE, (FULL,) * 2, embedding_scale=3.0, logit_scale=0.2, soft_cap=1.5),
        SELECTOR | {"input_embedding_scale": 3.0, "output_multiplier": 0.2, "final_logit_softcapping": 1.5},
        "dflash2",
        architectures=["DFlash2DraftModel"],
    ),
}


def target(depth):
    """A Qwen3, so that a head which says that its target is a Llama is wrong about that."""
    return tiny.folder("qwen3", num_hidden_layers=depth, head_dim=16, initializer_range=0.1)


@functools.cache
def network(depth):
    return AutoModelForCausalLM.from_pretrained(target(depth)).requires_grad_(False)


def saved(layout, weights):
    weights = dict(weights)
    folder = Path(heads.written({key: held for key, held in layout.config.items() if held is not None}))
    if "mask_embedding" in weights:
        torch.save({"mask_token_id": 3, "embedding": weights.pop("mask_embedding")}, folder / "mask_embedding.pt")
    for usual, own in layout.saved_as.items():
        weights = {
            own + key.removeprefix(usual) if key.startswith(usual) else key: held for key, held in weights.items()
        }
    (save_file if layout.file.endswith("safetensors") else torch.save)(weights, folder / layout.file)
    return str(folder)


def drafts():
    """Of several lengths. Each text goes on with some of the previous draft tokens and a correction."""
    text = list(range(40, 61))
    for turn, (length, accepted) in enumerate(((7, 2), (1, 0), (3, 3), (4, 0))):
        draft_ids = list(range(100 + 10 * turn, 100 + 10 * turn + length))
        yield text, draft_ids
        text = [*text, *draft_ids[:accepted], 200 + turn]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_published_layout_gives_the_engines_logits(name):
    layout, every = LAYOUTS[name], list(drafts())
    weights = heads.random_weights(layout.shapes)
    if layout.shapes.get("lm_head.weight") == REDUCED["lm_head.weight"]:
        weights |= {"d2t": torch.arange(96), "t2d": torch.arange(WORDS) % 2 == 0}
    forward = Forward(layout.facts, weights, network(layout.depth))
    expected = torch.cat([forward.logits(*draft) for draft in every])
    heads.assert_matches(saved(layout, weights), target(layout.depth), every, expected)


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_engine_that_cannot_run_a_layout_as_measured_is_said_not_to(name):
    layout = LAYOUTS[name]
    spec = drafters.head_in("org/head", Path(heads.written(layout.config)))
    quirks = spec.config.quirks(layout.depth)
    assert sorted(quirks) == sorted(layout.quirks)
    serving = spec.serving(Measured(3, "none", True, True, quirks))
    for engine, command in (("vLLM", serving.vllm), ("SGLang", serving.sglang)):
        own = [quirk.partition("_")[2] for quirk in layout.quirks if quirk.startswith(engine.lower())]
        assert (engine in serving.notes) == bool(own)
        assert (
            (command is None) == ("class" in own or "layout" in own) == ("cannot load" in serving.notes.get(engine, ""))
        )


MLA = {"kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
EAGLE, DFLASH = LAYOUTS["AngelSlim/Qwen3-8B_eagle3"].config, LAYOUTS["z-lab/Qwen3-8B-DFlash-b16"].config
REFUSED = {
    "Kimi's MLA EAGLE-3": (
        EAGLE | MLA | {"architectures": ["Eagle3DeepseekV2ForCausalLM"], "model_type": "kimi_k2"},
        "'model_type' = 'kimi_k2'.*'kv_lora_rank' = 512",
    ),
    "Laguna's DFlash": (
        DFLASH | {"architectures": ["DFlashLagunaForCausalLM"], "model_type": "laguna", "gating": "per-head"},
        "'model_type' = 'laguna'.*'gating' = 'per-head'",
    ),
    "deepseek-ai/dspark_gemma4_12b_block7": (
        LAYOUTS["deepseek-ai/dspark_qwen3_8b_block7"].config
        | {"architectures": ["Gemma4DSparkModel"], "model_type": "gemma4_text", "attention_k_eq_v": True},
        r"\(DSpark\).*'model_type' = 'gemma4_text'.*'attention_k_eq_v' = True",
    ),
    "EAGLE-1": (
        COMMON | {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 1, "bias": False},
        "EAGLE-1 or EAGLE-2",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_layout_with_layers_of_its_own_is_refused_from_its_config_alone(name):
    config, reason = REFUSED[name]
    with pytest.raises(specviz.SpecvizError, match=reason):
        specviz.race("Hi", heads.target(), heads.written(config))
