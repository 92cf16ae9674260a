"""Tiny targets with the MTP layers and assistants that their makers publish: their config keys and tensor names."""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import heads
import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import specviz

PROMPT = list(range(40, 60))
ACCEPTED = (0, 2, 1, 0, 3, 1)  # in turn
BODY = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "initializer_range": 0.1}
BODY |= {"vocab_size": heads.WORDS, "bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
QWEN = BODY | {"num_hidden_layers": 2, "full_attention_interval": 2, "num_key_value_heads": 2, "head_dim": 32}
QWEN |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
QWEN_MOE = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
QWEN_MOE |= {"shared_expert_intermediate_size": 64}
QWEN3_5 = QWEN | {"mtp_num_hidden_layers": 1, "mtp_use_dedicated_embeddings": False}
QWEN3_5 |= {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
MLA = BODY | {"num_hidden_layers": 2, "num_key_value_heads": 4, "q_lora_rank": 64, "kv_lora_rank": 64}
MLA |= {"qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 16, "num_nextn_predict_layers": 1}
MLA |= {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64, "first_k_dense_replace": 1}
MLA |= {"n_group": 1, "topk_group": 1}
SPARSE = MLA | {"index_topk": 12, "index_head_dim": 32, "index_n_heads": 16}  # the prompt has more keys than that
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
VISION |= {"num_position_embeddings": 4, "patch_size": 2}
MTP = {
    "Qwen3.5": ("qwen3_5", QWEN3_5 | {"tie_word_embeddings": True}),
    "Qwen3.5 MoE": ("qwen3_5_moe", QWEN3_5 | QWEN_MOE),  # the target's experts are fused, and the MTP layer's are not
    "Qwen3.6 MoE": ("qwen3_5_moe", QWEN3_5 | QWEN_MOE),  # both are
    "Qwen3-Next": ("qwen3_next", QWEN | QWEN_MOE),
    "GLM-4.7-Flash": ("glm4_moe_lite", MLA),
    "GLM-5": ("glm_moe_dsa", SPARSE),
    "GLM-5.2": ("glm_moe_dsa", SPARSE | {"index_share_for_mtp_iteration": True, "indexer_types": ["full", "shared"]}),
    "DeepSeek-V3.2": ("deepseek_v32", SPARSE),
}
GEMMA = BODY | {"num_key_value_heads": 2, "head_dim": 16, "global_head_dim": 32, "sliding_window": 8}
GEMMA |= {"vocab_size": 264, "pad_token_id": 0, "hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
LAYERS = ["sliding_attention", "full_attention"]
ONE_GLOBAL_KEY = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
PER_LAYER = {"hidden_size_per_layer_input": 16, "vocab_size_per_layer_input": 264}
# The model type, options of both models' layers, of the target's alone, and of the assistant.
ASSISTANTS = {
    "E2B": ("gemma4", {}, PER_LAYER | {"num_kv_shared_layers": 2}, {"use_ordered_embeddings": True}),
    "31B": ("gemma4", ONE_GLOBAL_KEY | {"sliding_window": 24}, {}, {}),  # the text reaches this window midway
    "12B": ("gemma4_unified", ONE_GLOBAL_KEY, {}, {}),
}


def random_model(config, loader=AutoModelForCausalLM, seed=0):
    """Its norms and biases are random too, so that one in the wrong place shows."""
    torch.manual_seed(seed)
    network = loader.from_config(config).eval().requires_grad_(False)
    for name, held in network.state_dict().items():
        if held.ndim == 1 and held.is_floating_point():
            held += 0.2 * torch.randn_like(held)
        if "gemma" in config.model_type and "q_norm" in name:
            held /= 4  # Gemma does not scale its attention scores, which would then magnify any rounding
    return network


def saved(network, config=None, **options):
    """`config` replaces the one that transformers writes, which has keys that a published one lacks."""
    folder = Path(tempfile.mkdtemp(prefix="published", dir=tiny._HOME.name))
    network.save_pretrained(folder, **options)
    tiny.tokenizer().save_pretrained(folder)
    if config:
        (folder / "config.json").write_text(json.dumps(config | {"architectures": [type(network).__name__]}))
    return folder


def changed(folder, config=None, text=None, weights=None):
    """A copy with those keys, and with its tensors passed through `weights`."""
    copy = Path(shutil.copytree(folder, tempfile.mkdtemp(dir=tiny._HOME.name), dirs_exist_ok=True))
    raw = json.loads((copy / "config.json").read_text()) | (config or {})
    raw.get("text_config", raw).update(text or {})
    (copy / "config.json").write_text(json.dumps(raw))
    if weights:
        save_file(weights(load_file(copy / "model.safetensors")), copy / "model.safetensors", {"format": "pt"})
    return str(copy)


@functools.cache
def mtp_parts(name):
    """A model of one layer, which is the MTP layer and its final norm; the two input norms; and their projection."""
    kind, shape = MTP[name]
    one = {"num_hidden_layers": 1, "full_attention_interval": 1}
    if not kind.startswith("qwen"):
        one = {"num_hidden_layers": 1, "mlp_layer_types": ["sparse"], "indexer_types": ["full"]}
    text = f"{kind}_text" if kind.startswith("qwen3_5") else kind
    network = random_model(AutoConfig.for_model(text, **json.loads(json.dumps(shape | one))), seed=1)
    norms = [type(network.model.norm)(64, eps=network.config.rms_norm_eps).requires_grad_(False) for _ in range(2)]
    for norm in norms:
        norm.weight += 0.2 * torch.randn(64)
    return network, *norms, 0.1 * torch.randn(64, 128)


@functools.cache
def with_mtp(name):
    (kind, shape), (one, token_norm, state_norm, projection) = MTP[name], mtp_parts(name)
    config, loader = {"model_type": kind, **shape}, AutoModelForCausalLM
    if wrapped := kind.startswith("qwen3_5"):
        text, tied = shape | {"model_type": f"{kind}_text"}, shape.get("tie_word_embeddings", False)
        config = {"model_type": kind, "text_config": text, "vision_config": VISION, "tie_word_embeddings": tied}
        loader = AutoModelForImageTextToText
    target = random_model(AutoConfig.for_model(**json.loads(json.dumps(config))), loader)
    folder = saved(target, config, save_original_format=not wrapped)
    own = load_file(saved(one, save_original_format=name != "Qwen3.6 MoE") / "model.safetensors")
    layer = {key.partition("layers.0.")[2]: held for key, held in own.items() if "layers.0." in key}
    parts = token_norm.weight, state_norm.weight, projection, one.model.norm.weight
    if kind.startswith("qwen"):
        names = "pre_fc_norm_embedding", "pre_fc_norm_hidden", "fc", "norm"
        added = {f"mtp.layers.0.{key}": held for key, held in layer.items()}
        added |= {f"mtp.{key}.weight": held for key, held in zip(names, parts, strict=True)}
    else:
        names = "enorm", "hnorm", "eh_proj", "shared_head.norm", "embed_tokens", "shared_head.head"
        parts += target.get_input_embeddings().weight, target.lm_head.weight
        layer |= {f"{key}.weight": held for key, held in zip(names, parts, strict=True)}
        added = {f"model.layers.2.{key}": held for key, held in layer.items()}
    return changed(folder, weights=lambda weights: weights | added)


@functools.cache
def gemma(name):
    """The target, in its multimodal wrapper, and its assistant."""
    kind, both, targets, assistants = ASSISTANTS[name]
    text = GEMMA | both | {"model_type": f"{kind}_text"}
    body = text | {"num_hidden_layers": 6, "layer_types": LAYERS * 3, "final_logit_softcapping": 30.0} | targets
    config = AutoConfig.for_model(kind, text_config=body, vision_config=None, audio_config=None)
    layers = {"hidden_size": 32, "num_hidden_layers": 3, "num_kv_shared_layers": 3, "layer_types": LAYERS[:1] + LAYERS}
    raw = {"model_type": f"{kind}_assistant", "text_config": text | layers | {"enable_moe_block": False}}
    raw |= {"backbone_hidden_size": 64, "num_centroids": 8, "centroid_intermediate_top_k": 6, "image_token_id": 260}
    assistant = random_model(AutoConfig.for_model(**json.loads(json.dumps(raw | assistants))), seed=1)
    for part in (assistant.pre_projection, assistant.post_projection):
        part.weight.normal_(0, 0.1)
    if assistant.masked_embedding:
        assistant.masked_embedding.token_ordering.copy_(torch.randperm(264))
    return str(saved(random_model(config))), str(saved(assistant, raw | assistants))


def assert_matches(draft, target, drafts, expected, **options):
    torch.testing.assert_close(heads.our_logits(draft, target, drafts, **options), expected, atol=2e-3, rtol=1e-3)


@torch.no_grad()
def through_rejections(draft):
    """The drafts and their logits. `draft(text, accepted of the last draft)` gives its tokens and their logits."""
    text, matches, drafts, logits = [*PROMPT, 9], 0, [], []
    for accepted in ACCEPTED:
        draft_ids, rows = draft(text, matches)
        drafts.append((text, draft_ids))
        logits.append(rows)
        matches = min(accepted, len(draft_ids))
        text = [*text, *draft_ids[:matches], 100 + len(drafts)]
    return drafts, torch.cat(logits)


def assert_the_score_gives_the_race(target, draft, quantization):
    """Under shared noise at a high temperature even a random head is often right. Returns the comparison."""
    options = {"temperature": 2.5, "seed": 1, "max_new_tokens": 16, "draft_length": 3, "quantization": quantization}
    found = specviz.compare(target, [draft], ["one and two", "three"], device="cpu", fresh=True, **options)
    (row,), (candidate,) = found.summary()["rows"], found.candidates
    assert row["error"] is None and row["raced"] and row["identical"] and 0.1 < row["acceptance_rate"] < 1
    assert row["tokens_per_pass"] == row["tokens_per_pass_by_length"]["3"] and candidate.quantization == quantization
    assert not tiny.model(target, quantization=quantization).fallbacks
    return found
