"""Trained heads with random weights, in the layouts that they are published in."""

import functools
import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, Glm4MoeForCausalLM, MuseGlimmerAssistantConfig, MuseGlimmerAssistantModel

from specviz.drafters.eagle3 import Eagle3Config
from specviz.drafters.eagle3.runtime import Eagle3Head
from specviz.drafters.runtime import load_drafter
from specviz.engine.decoding.drafter import Placement
from specviz.record import events

WORDS = 257
MOE = {"n_routed_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 64, "first_k_dense_replace": 0}


def target(kind="llama", **config):
    return tiny.folder(kind, num_hidden_layers=8, **config)


def written(config, weights=None):
    folder = Path(tempfile.mkdtemp(prefix="head", dir=tiny._HOME.name))
    (folder / "config.json").write_text(json.dumps(config))
    if weights:
        save_file({name: held.contiguous() for name, held in weights.items()}, folder / "model.safetensors")
    return str(folder)


def randomised(shapes):
    dice = torch.Generator().manual_seed(0)
    return {name: (held.ndim == 1) + 0.2 * torch.randn(held.shape, generator=dice) for name, held in shapes.items()}


def specforge_config(**changes):
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    own = {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama", "num_hidden_layers": 1}
    return {**shape, **own, "vocab_size": WORDS, "draft_vocab_size": 96, **changes}


@functools.cache
def eagle3(size=64, taps=None):
    """In SpecForge's layout, with a reduced vocabulary and no embeddings."""
    config = specforge_config(hidden_size=size, **{"eagle_aux_hidden_state_layer_ids": taps} if taps else {})
    shapes = Eagle3Head(Eagle3Config.from_flat(config), (2, 4, 5), size).network.state_dict()
    weights = {name.replace("layers.0.", "midlayer."): held for name, held in randomised(shapes).items()}
    del weights["embed_tokens.weight"]
    return written(config, weights | {"d2t": torch.arange(96), "t2d": torch.arange(WORDS) % 2 == 0})


@functools.cache
def dflash(size=64, layers=(1, 4)):
    """In transformers' own layout, with a window that a prompt outgrows."""
    shape = {"hidden_size": size, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = MuseGlimmerAssistantConfig(
        **shape,
        head_dim=16,
        num_hidden_layers=2,
        layer_types=["sliding_attention", "full_attention"],
        sliding_window=12,
        block_size=5,
        mask_token_id=3,
        target_layer_ids=list(layers),
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
    )
    return written(config.to_dict(), randomised(MuseGlimmerAssistantModel(config).state_dict()))


def shallow_mtp():
    """transformers knows GLM-4.5's MTP layer by its number, so a model of two layers must name its own."""
    patterns = [rf"model\.layers\.{layer}.*" for layer in (2, 3, 4)]
    return mock.patch.object(Glm4MoeForCausalLM, "_keys_to_ignore_on_load_unexpected", patterns)


@functools.cache
def with_mtp(depth, layers=46):
    """GLM-4.5's layout and, by default, its depth."""
    body = {"num_hidden_layers": layers, "initializer_range": 0.05, "head_dim": 16, **MOE}
    folder = Path(tempfile.mkdtemp(prefix="mtp", dir=tiny._HOME.name))
    shutil.copytree(tiny.folder("glm4_moe", **body), folder, dirs_exist_ok=True)
    weights = load_file(folder / "model.safetensors")
    block = {name.removeprefix("model.layers.0."): held for name, held in weights.items() if ".layers.0." in name}
    block |= {f"{name}.weight": torch.ones(64) for name in ("enorm", "hnorm", "shared_head.norm")}
    block["eh_proj.weight"] = torch.ones(64, 128)
    shapes = {f"model.layers.{layers + d}.{name}": held for d in range(depth) for name, held in block.items()}
    save_file(weights | randomised(shapes), folder / "model.safetensors", {"format": "pt"})
    config = AutoConfig.from_pretrained(folder)
    config.num_mtp_layers = depth
    config.save_pretrained(folder)
    return str(folder)


def source(draft, target, **options):
    request = tiny.request(target=target, draft=draft, **options)
    return events.finish(load_drafter(request.drafter, Placement(tiny.STORE, request, tiny.model(target, **options))))
