"""Trained heads with random weights, in the layouts that they are published in."""

import functools
import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, Glm4MoeForCausalLM, MuseGlimmerAssistantConfig, MuseGlimmerAssistantModel

from specviz import drafters
from specviz.drafters.eagle3 import Eagle3Config
from specviz.drafters.eagle3.runtime import Eagle3Head
from specviz.drafters.runtime import load_drafter
from specviz.engine.decoding.drafter import Placement
from specviz.engine.decoding.runner import Runner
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


SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE |= {"head_dim": 16, "vocab_size": WORDS}
RANK = 64
MARKOV = {"markov_rank": RANK, "markov_head_type": "vanilla"}
SELECTOR = {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": RANK, "selector_top_k": 16}


def decoder_shapes(layers, taps, size=64, qk_norms=True, biases=False):
    """Tensor names as they are published, with heads of 16 channels."""
    attention = {"q_proj": (64, size), "k_proj": (32, size), "v_proj": (32, size), "o_proj": (size, 64)}
    layer = {f"self_attn.{name}.weight": shape for name, shape in attention.items()}
    layer |= {f"self_attn.{name}.bias": shape[:1] for name, shape in attention.items() if biases}
    layer |= {f"self_attn.{name}_norm.weight": (16,) for name in "qk" if qk_norms}
    layer |= {f"mlp.{name}_proj.weight": (128, size) for name in ("gate", "up")} | {"mlp.down_proj.weight": (size, 128)}
    layer |= {f"{name}_layernorm.weight": (size,) for name in ("input", "post_attention")}
    shapes = {f"layers.{index}.{name}": shape for index in range(layers) for name, shape in layer.items()}
    return shapes | {"fc.weight": (size, taps * size), "norm.weight": (size,)}


def block_shapes(method, layers, taps, size=64, biases=False):
    shapes = decoder_shapes(layers, taps, size, biases=biases) | {"hidden_norm.weight": (size,)}
    if method == "dspark":
        shapes |= {f"markov_head.markov_w{index}.weight": (WORDS, RANK) for index in (1, 2)}
        shapes |= {"confidence_head.proj.weight": (1, size + RANK), "confidence_head.proj.bias": (1,)}
    if method == "dflash2":
        for conv in (f"layers.{index}.{name}_conv" for index in range(layers) for name in ("attention", "mlp")):
            shapes |= {f"{conv}.base_kernel": (2, 2, size), f"{conv}.kernel_projection.weight": (size // 4, size)}
        shapes |= {f"candidate_selector.{name}_codebook": (WORDS, RANK) for name in ("predecessor", "successor")}
        shapes["candidate_selector.hidden_projection.weight"] = (RANK, size)
    return shapes


def random_weights(shapes):
    return randomised({name: torch.empty(shape) for name, shape in shapes.items()})


@functools.cache
def block_head(method, size=64, layers=(1, 4), **options):
    """DFlash, DSpark or DFlash2, with a `dflash_config`, a block of 5 and two bidirectional layers."""
    own = {"dflash": {}, "dspark": MARKOV, "dflash2": SELECTOR}[method] | options
    own |= {"block_size": 5, "mask_token_id": 3, "target_layer_ids": list(layers)}
    config = SHAPE | {"hidden_size": size, "num_hidden_layers": 2, "dflash_config": own}
    config["architectures"] = [f"{drafters.HEADS[method].label}DraftModel"]
    return written(config, random_weights(block_shapes(method, 2, len(layers), size)))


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
    shapes["model.norm.weight"] = torch.ones(64)  # or the final norm's input would pass for its output
    save_file(weights | randomised(shapes), folder / "model.safetensors", {"format": "pt"})
    config = AutoConfig.from_pretrained(folder)
    config.num_mtp_layers = depth
    config.save_pretrained(folder)
    return str(folder)


def source(draft, target, **options):
    request = tiny.request(target=target, draft=draft, **options)
    return events.finish(load_drafter(request.drafter, Placement(tiny.STORE, request, tiny.model(target, **options))))


@torch.inference_mode()
def our_logits(draft, target, drafts, taps=None, **options):
    """`drafts` is (the text, the draft tokens after it). They are fed to the head, and then rejected."""
    loaded, model = source(draft, target, **options), tiny.model(target, **options)
    state, rows, found = loaded.head.open(200), 0, []
    with closing(Runner(model, 200, taps or loaded.taps)) as runner:
        for text, draft_ids in drafts:
            runner.logits(text[:-1], torch.tensor([7, 8]))  # these are rejected too
            hidden = runner.hidden_until(len(text) - 1)[rows - len(text) + 1 :]
            state.extend(hidden, torch.tensor(text[rows + 1 :]))
            state.begin(len(draft_ids))
            rows = len(text) - 1
            found += [state.logits(None), *(state.logits(torch.tensor([id])) for id in draft_ids[:-1])]
    return torch.cat(found)


def assert_matches(draft, target, drafts, expected, taps=None):
    torch.testing.assert_close(our_logits(draft, target, drafts, taps), expected, atol=5e-3, rtol=1e-3)
