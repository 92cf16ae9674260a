"""Saves random heads made by speculators, each with its own logits. Run by `speculators_python TARGET FOLDER`."""

import json
import sys
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file
from speculators import SpeculatorsConfig, VerifierConfig
from speculators.models.dflash import DFlashDraftModel, DFlashSpeculatorConfig
from speculators.models.dflash2 import DFlash2DraftModel, DFlash2SpeculatorConfig
from speculators.models.dspark import DSparkDraftModel, DSparkSpeculatorConfig
from speculators.models.eagle3 import Eagle3DraftModel, Eagle3SpeculatorConfig
from speculators.proposals.greedy import GreedyTokenProposalConfig
from transformers import AutoModelForCausalLM, LlamaConfig, Qwen3Config

torch.set_grad_enabled(False)
torch.manual_seed(0)
TARGET, FOLDER = sys.argv[1], Path(sys.argv[2])
NETWORK = AutoModelForCausalLM.from_pretrained(TARGET)
WORDS, DEPTH = NETWORK.config.vocab_size, 4
SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE |= {"head_dim": 16, "vocab_size": WORDS, "num_hidden_layers": 1}


def drafts():
    """(text, draft_ids), where each text continues with some of the previous draft tokens and a correction."""
    text = torch.randint(WORDS, (21,)).tolist()
    for length, accepted in ((DEPTH, 0), (DEPTH, 2), (2, 1), (1, 0), (DEPTH, 3), (3, 3), (DEPTH, 0)):
        *draft_ids, correction = torch.randint(WORDS, (length + 1,)).tolist()
        yield text, draft_ids
        text = [*text, *draft_ids[:accepted], correction]


def made(model_class, config_class, layer, **options):
    verifier = VerifierConfig(name_or_path=TARGET, architectures=NETWORK.config.architectures)
    methods = {"proposal_methods": [GreedyTokenProposalConfig()], "default_proposal_method": "greedy"}
    layer._attn_implementation = "eager"
    about = SpeculatorsConfig(algorithm="any", verifier=verifier, **methods)
    head = model_class(config_class(transformer_layer_config=layer, speculators_config=about, **options)).eval()
    for parameter in head.parameters():
        parameter.copy_((parameter.ndim == 1) + 0.2 * torch.randn(parameter.shape))
    head.embed_tokens.weight.copy_(NETWORK.model.embed_tokens.weight)
    if head.d2t is None:
        head.lm_head.weight.copy_(NETWORK.lm_head.weight)
    else:
        chosen = torch.randperm(WORDS)[: len(head.d2t)].sort().values
        head.d2t.copy_(chosen - torch.arange(len(chosen)))
        head.t2d[chosen] = True
    return head


def hidden(ids, layers):
    states = NETWORK(torch.tensor([ids]), output_hidden_states=True).hidden_states
    return torch.cat([states[layer] for layer in layers], -1)


def eagle3_logits(head, text, draft_ids):
    """Its training forward, in which step k at a row is token k of a draft that begins there."""
    ids, steps = text + draft_ids, []
    with head.lm_head.register_forward_hook(lambda layer, inputs, logits: steps.append(logits[0, len(text) - 2])):
        states = hidden(ids[:-1], head.target_layer_ids or [2, 4, 5])
        head(states, torch.tensor([ids[1:]]), torch.zeros(1, len(ids) - 1, dtype=torch.long), ttt_steps=len(draft_ids))
    return torch.stack(steps)


def one_block(head, text, draft_ids):
    """The arguments of a training forward with one anchor, and the rows of its block that give the draft tokens."""
    first = 0 if head.config.sample_from_anchor else 1
    head.block_size = first + len(draft_ids)
    ids = text + draft_ids + [0] * head.block_size
    anchors, states = torch.zeros(1, len(ids)), hidden(ids, head.target_layer_ids)
    anchors[0, len(text) - 1] = 1
    given = states, torch.tensor([ids]), anchors, states[..., :64], torch.zeros(1, len(ids), dtype=torch.long)
    return given, slice(first, None)


def dflash_logits(head, text, draft_ids):
    given, rows = one_block(head, text, draft_ids)
    return head._backbone_forward(*given, max_anchors=1)[1][0, rows]


def dspark_logits(head, text, draft_ids):
    """The logits that its loss is computed from."""
    given, rows = one_block(head, text, draft_ids)
    with mock.patch("speculators.models.dspark.core.compute_metrics", lambda logits, *_, **__: (logits, {})):
        return head(*given, max_anchors=1)[1][0, rows]


def dflash2_logits(head, text, draft_ids):
    given, rows = one_block(head, text, draft_ids)
    states, logits, _, _, places = head._backbone_forward(*given, max_anchors=1)
    candidates, scores = head.candidate_selector.select(logits, states, head._predecessor_ids(given[1], places))
    return torch.full_like(logits, -torch.inf).scatter(2, candidates, scores)[0, rows]


BLOCK_METHODS = {
    "dflash": (DFlashDraftModel, DFlashSpeculatorConfig, dflash_logits),
    "dspark": (DSparkDraftModel, DSparkSpeculatorConfig, dspark_logits),
    "dflash2": (DFlash2DraftModel, DFlash2SpeculatorConfig, dflash2_logits),
}


def keep(name, head, logits_of):
    every = list(drafts())
    logits = torch.cat([logits_of(head, *draft) for draft in every])
    if head.d2t is not None:
        logits = torch.full((len(logits), WORDS), -torch.inf).masked_scatter(head.t2d, logits)
    torch.save((every, logits), FOLDER / f"{name}.pt")
    head.save_pretrained(FOLDER / name)


def relaid(name, head, config, file="model.safetensors"):
    """In a layout that speculators' converters take, by undoing what they do."""
    own = ("verifier_", "embed_tokens", *(["lm_head"] if head.d2t is None else []))
    weights = {key: held for key, held in head.state_dict().items() if not key.startswith(own)}
    if "eagle3" in name:
        weights = {key.replace("layers.0.", "midlayer."): held for key, held in weights.items()}
    (FOLDER / name / "model.safetensors").unlink()
    (save_file if file.endswith("safetensors") else torch.save)(weights, FOLDER / name / file)
    (FOLDER / name / "config.json").write_text(json.dumps(config))


def eagle3(name, layer=None, **options):
    head = made(Eagle3DraftModel, Eagle3SpeculatorConfig, layer or LlamaConfig(**SHAPE), draft_vocab_size=96, **options)
    keep(name, head, eagle3_logits)
    return head


def dflash(name, layer, **options):
    options = {"draft_vocab_size": WORDS, "block_size": 5, "mask_token_id": 3, **options}
    *classes, logits_of = BLOCK_METHODS[name.partition("-")[0]]
    head = made(*classes, layer, aux_hidden_state_layer_ids=[2, 5], **options)
    keep(name, head, logits_of)
    return head


TWO_LAYERS = SHAPE | {"num_hidden_layers": 2}
eagle3("eagle3")
eagle3("eagle3-norms", norm_before_residual=True, norm_before_fc=True, eagle_aux_hidden_state_layer_ids=[0, 6])
eagle3("eagle3-qwen3", Qwen3Config(**TWO_LAYERS), fc_norm=True, norm_output=True)
flat = SHAPE | {"model_type": "llama", "draft_vocab_size": 96}
forge = {"architectures": ["LlamaForCausalLMEagle3"], "eagle_config": {"eagle_aux_hidden_state_layer_ids": [0, 3, 6]}}
relaid("eagle3-specforge", eagle3("eagle3-specforge", eagle_aux_hidden_state_layer_ids=[1, 4, 7]), flat | forge)
relaid("eagle3-authors", eagle3("eagle3-authors"), flat | {"architectures": ["LlamaForCausalLM"]}, "pytorch_model.bin")
dflash("dflash-reduced", Qwen3Config(**TWO_LAYERS), draft_vocab_size=96, sample_from_anchor=True)
windowed = {"use_sliding_window": True, "sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]}
dflash("dflash-sliding", Qwen3Config(**TWO_LAYERS, **windowed))
z_lab = {"architectures": ["DFlashDraftModel"], "model_type": "qwen3", "block_size": 5, "num_target_layers": 8}
z_lab["dflash_config"] = {"mask_token_id": 3, "target_layer_ids": [1, 4]}
relaid("dflash-z-lab", dflash("dflash-z-lab", Qwen3Config(**TWO_LAYERS)), TWO_LAYERS | z_lab)
biased = Qwen3Config(**TWO_LAYERS, **windowed, attention_bias=True)
dflash("dflash-bidirectional", biased, sliding_window_non_causal=True)
dflash("dspark", Qwen3Config(**TWO_LAYERS, **windowed), markov_rank=8)
dflash("dspark-reduced", Qwen3Config(**TWO_LAYERS), markov_rank=8, draft_vocab_size=96, sample_from_anchor=False)
deepseek = {"architectures": ["Qwen3DSparkModel"], "model_type": "qwen3", "block_size": 5, "markov_rank": 8}
deepseek |= z_lab["dflash_config"]
relaid("dspark-deepseek", dflash("dspark-deepseek", Qwen3Config(**TWO_LAYERS), markov_rank=8), TWO_LAYERS | deepseek)
selector = {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 8, "selector_top_k": 16}
dflash("dflash2", Qwen3Config(**TWO_LAYERS, **windowed), **selector, sample_from_anchor=True)
z_lab |= {"architectures": ["DFlash2DraftModel"], "dflash_config": z_lab["dflash_config"] | selector}
relaid("dflash2-z-lab", dflash("dflash2-z-lab", Qwen3Config(**TWO_LAYERS), **selector), TWO_LAYERS | z_lab)
