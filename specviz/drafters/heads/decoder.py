"""The network that EAGLE-3 and the DFlash family share: Qwen3's decoder, and `fc`, which projects the taps.

A checkpoint's tensors, not its config, settle which optional parts it has. Without QK norms the layers are Llama's.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModel, Qwen3Config
from transformers.modeling_utils import load_state_dict

from specviz.drafters.head_config import DecoderConfig
from specviz.drafters.heads.head import Head
from specviz.engine.model import Taps
from specviz.engine.models import hub
from specviz.errors import SpecvizError

Weights = dict[str, Tensor]
SHAPE = {
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "hidden_act",
    "rms_norm_eps",
    "max_position_embeddings",
}
TRAINING_ONLY = ("t2d", "verifier_")


class DecoderHead(Head):
    def __init__(self, config: DecoderConfig, taps: Taps, target_size: int) -> None:
        if len(config.sliding()) != config.num_hidden_layers:
            raise ValueError("layer_types does not have one entry for each layer")
        self.config, self.taps, size = config, taps, config.hidden_size
        is_qwen3 = config.model_type == "qwen3"
        shape = Qwen3Config(
            **config.model_dump(include=SHAPE),
            head_dim=config.head_dim or (Qwen3Config.head_dim if is_qwen3 else size // config.num_attention_heads),
            rope_parameters=config.rope_parameters.model_dump(exclude_none=True),
            vocab_size=config.vocab_size or 1,
        )
        with torch.device("meta"):
            body = self.network = AutoModel.from_config(shape, attn_implementation="sdpa")
            body.fc = nn.Linear(len(taps) * target_size, size, bias=False)
            body.lm_head = nn.Linear(size, config.draft_vocab_size or shape.vocab_size, bias=False)
            self._set_qk_norms(is_qwen3)

    def _norm(self, size: int) -> nn.Module:
        return type(self.network.norm)(size, eps=self.config.rms_norm_eps)

    def _set_qk_norms(self, present: bool) -> None:
        for attention in (layer.self_attn for layer in self.network.layers):
            for name in ("q_norm", "k_norm"):
                setattr(attention, name, self._norm(attention.head_dim) if present else nn.Identity())

    def _assign(self, weights: Weights) -> None:
        """Loads `weights` into the network. If they lack embeddings or an lm_head, the target's are used."""
        body, offsets = self.network, weights.pop("d2t", None)
        for name in ("embed_tokens", "lm_head"):
            if f"{name}.weight" not in weights:
                setattr(body, name, None)
        self._set_qk_norms(any(name.endswith(("q_norm.weight", "k_norm.weight")) for name in weights))
        for name, module in body.named_modules():
            if isinstance(module, nn.Linear) and f"{name}.bias" in weights:
                module.bias = nn.Parameter(torch.empty(module.out_features))
        report = body.load_state_dict(weights, strict=False, assign=True)
        if strays := [key for key in report.unexpected_keys if not key.startswith(TRAINING_ONLY)] + report.missing_keys:
            raise SpecvizError(f"Its weights are not those of its kind of head: see {strays[0]}.")
        if body.lm_head and offsets is not None:
            self.vocabulary = offsets + torch.arange(len(offsets))
        elif body.lm_head and body.lm_head.out_features < body.config.vocab_size:
            raise SpecvizError("It has a reduced vocabulary, but no d2t tensor to map that to the target's.")
        body.rotary_emb = type(body.rotary_emb)(body.config)


def read_weights(folder: Path) -> Weights:
    files = (sorted(hub.shards(folder, whole)) for whole in hub.WEIGHTS)
    shards = next((names for names in files if names and (folder / names[0]).exists()), [])
    weights = {key: held for name in shards for key, held in load_state_dict(str(folder / name)).items()}
    return renamed(weights, {"model.": ""})


def renamed(weights: Weights, prefixes: dict[str, str]) -> Weights:
    for old, new in prefixes.items():
        weights = {new + key[len(old) :] if key.startswith(old) else key: held for key, held in weights.items()}
    return weights
