"""Runs a Gemma 4 assistant, through the layers of transformers' module.

Each draft token comes from the previous token's embedding and the previous state, always at the position of the last
verified token. The assistant attends to the keys and values of the target's last sliding and last full layer that have
their own. Those are projected again from these layers' inputs, with the target's weights, into the head's static cache.
"""

import copy
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForCausalLM, Gemma4TextConfig
from transformers.models.gemma4.modeling_gemma4 import apply_rotary_pos_emb

from specviz.drafters.heads.head import Head
from specviz.drafters.heads.state import HeadState
from specviz.engine.model import final_norm_tap
from specviz.engine.paths.cuda.capture import GraphedStep
from specviz.errors import SpecvizError, quoted

TARGETS = ("gemma4_text", "gemma4_unified_text")
# transformers reads these keys, though its config classes have no fields for them.
READ_OTHERWISE = {"model_type", "_name_or_path", "torch_dtype", "output_attentions"}
READ_OTHERWISE |= {"global_head_dim", "num_global_key_value_heads", "per_layer_config"}
# Gemma 4 options that are refused in an assistant, since the engines and transformers disagree on their effect there.
OFF = (
    "final_logit_softcapping",
    "enable_moe_block",
    "use_double_wide_mlp",
    "hidden_size_per_layer_input",
    "vocab_size_per_layer_input",
)


class AssistantHead(Head):
    def __init__(self, name: str, raw: dict[str, Any], target_name: str, target: Any) -> None:
        if unread := _unread_keys(raw):
            raise SpecvizError(f"{name} is a Gemma 4 assistant with {quoted(unread[0])}, which is not supported.")
        config = AutoConfig.for_model(**copy.deepcopy(raw))
        if faults := _faults(config, target):
            raise SpecvizError(
                f"{name} is a Gemma 4 assistant for another target, and does not fit {target_name}: it wants "
                f"{'; '.join(faults)}."
            )
        self.sources = _sources(target)
        self.taps = (*self.sources.values(), final_norm_tap(target.num_hidden_layers))
        with torch.device("meta"):
            self._take(AutoModelForCausalLM.from_config(config))

    def load(self, folder: Path) -> None:
        network, report = AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="sdpa", use_kernels=False, output_loading_info=True
        )
        if strays := report["missing_keys"] | report["unexpected_keys"]:
            raise SpecvizError(f"Its weights are not those of its kind of head: see {min(strays)}.")
        suppressed = torch.tensor(network.generation_config.suppress_tokens or [], dtype=torch.long)
        network.suppressed = nn.Buffer(torch.isin(torch.arange(network.vocab_size), suppressed))
        self._take(network)

    def new_state(self, capacity: int) -> HeadState:
        return _State(self, capacity)

    def keys_and_values(self, layer_type: str, states: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The target's keys and values [1, heads, n, head size], from the source layer's inputs [n, hidden size]."""
        body: Any = self.target.model
        layer = body.layers[self.sources[layer_type]]
        attention, normed = layer.self_attn, layer.input_layernorm(states[None])
        keys = attention.k_proj(normed).unflatten(-1, (-1, attention.head_dim))
        values = keys if attention.v_proj is None else attention.v_proj(normed).view_as(keys)
        angles = (each.to(self.device) for each in body.rotary_emb(states, positions[None], layer_type))
        keys = apply_rotary_pos_emb(attention.k_norm(keys).to(self.device), *angles, unsqueeze_dim=2)
        return keys.transpose(1, 2), attention.v_norm(values).to(self.device).transpose(1, 2)

    def step(self, state: Tensor, token: Tensor, **attention: Any) -> tuple[Tensor, Tensor]:
        """The next state [1, the target's hidden size], and logits. The module's own forward cannot be a CUDA graph."""
        network, target = self.network, self.target
        embedded = target.get_input_embeddings()(token).to(state)  # type: ignore[operator]
        inputs = network.pre_projection(torch.cat([embedded, state], -1))
        x = network.model(inputs_embeds=inputs[None], use_cache=False, **attention).last_hidden_state[0]
        logits = network.lm_head(x).float() if network.lm_head else self._clustered_logits(x)
        return network.post_projection(x), logits.masked_fill(network.suppressed, -torch.inf)[:, : self.vocab_size]

    def _clustered_logits(self, x: Tensor) -> Tensor:
        """Scores only the tokens in the best clusters. As in the engines, no other token can be drafted."""
        clusters = self.network.masked_embedding
        best = clusters.centroids(x)[0].topk(clusters.centroid_intermediate_top_k).indices
        ids = clusters.token_ordering.view(clusters.num_centroids, -1)[best].flatten().long()
        scores = nn.functional.linear(x, clusters.table[ids]).float()
        return scores.new_full((1, clusters.vocab_size), -torch.inf).index_copy_(1, ids, scores)

    def _take(self, network: Any) -> None:
        network.model.embed_tokens = None  # it embeds with the target's table, and its own is only its output head
        if network.masked_embedding:  # as a plain table it is left unquantized, so that rows can be picked from it
            network.masked_embedding.table, network.lm_head = network.lm_head.weight, None
        self.network = network


def _unread_keys(raw: dict[str, Any]) -> list[str]:
    """Keys that are set, and that transformers' module would ignore."""
    text = raw["text_config"]
    levels = (raw, CONFIG_MAPPING[raw["model_type"]]), (text, Gemma4TextConfig)
    unknown = [
        key
        for given, kind in levels
        for key in sorted(given.keys() - {field.name for field in fields(kind)} - READ_OTHERWISE)
        if given[key] is not None and not key.endswith(("_token_id", "_token_index"))
    ]
    return unknown + [key for key in OFF if text.get(key)]


def _sources(target: Any) -> dict[str, int]:
    """For each type of layer, the target's layer whose keys and values are shared."""
    return {target.layer_types[layer]: layer for layer, mode in enumerate(target.kv_sharing_modes) if mode == "store"}


def _faults(config: Any, target: Any) -> list[str]:
    if target.model_type not in TARGETS:
        return [f"a Gemma 4, not {quoted(target.model_type)}"]

    def heads(text: Any, layer: int | None) -> str:
        shape = None if layer is None else text.per_layer_config[layer]
        return f"{shape.num_key_value_heads} of size {shape.head_dim}" if shape else "none"

    text, sources = config.text_config, _sources(target)
    sizes = {
        "a hidden size of": (config.backbone_hidden_size, target.hidden_size),
        "a vocabulary of": (text.vocab_size, target.vocab_size),
    }
    for layer, kind in enumerate(text.layer_types):
        sizes[f"its {kind} key heads to be"] = heads(text, layer), heads(target, sources.get(kind))
    return [f"{what} {needs}, not {has}" for what, (needs, has) in sizes.items() if needs != has]


class _State(HeadState):
    def __init__(self, head: AssistantHead, capacity: int) -> None:
        super().__init__(len(head.sources), capacity, head.device)
        self._head = head
        self._verified, self._next = GraphedStep(self._add_rows, head.device), GraphedStep(self._step, head.device)

    def extend(self, hidden: Tensor, following: Tensor) -> None:
        self._latest, self._logits = self._verified(self._rows, hidden, following)
        self._rows += len(following)

    def logits(self, draft_token: Tensor | None) -> Tensor:
        if draft_token is not None:
            self._latest, self._logits = self._next(self._rows - 1, self._latest, draft_token)
        return self._logits

    def warm(self, longest: int) -> None:
        for width in range(1, longest + 2):
            self._verified.capture(*self._head.blank_rows(width))
        hidden, ids = self._head.blank_rows(1)
        self._next.capture(hidden[:, -1], ids)

    def _add_rows(self, start: Tensor, hidden: Tensor, following: Tensor) -> tuple[Tensor, Tensor]:
        head, (positions, _) = self._head, self._seek(start, len(following))
        hidden = hidden.to(head.dtype)
        for index, layer_type in enumerate(head.sources):
            self._cache.layers[index].update(*head.keys_and_values(layer_type, hidden[:, index], positions))
        return self._step(positions[-1:], hidden[-1:, -1], following[-1:])

    def _step(self, last: Tensor, state: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        """The next state and logits after `token`. `last` [1] is the position of the last row in the cache."""
        head, (_, slots) = self._head, self._seek(last, 1)
        # transformers' window includes both of its ends.
        window = last - slots[: head.network.config.text_config.sliding_window + 1]
        shared, masks = {}, {}
        for layer_type, layer in zip(head.sources, self._cache.layers, strict=True):
            sliding = layer_type == "sliding_attention"
            read = window.clamp(min=0) if sliding else slice(len(slots))
            shared[layer_type] = layer.keys[:, :, read], layer.values[:, :, read]
            masks[layer_type] = (window >= 0 if sliding else slots <= last)[None, None, None]
        return head.step(state, token, position_ids=last[None] + 1, attention_mask=masks, shared_kv_states=shared)
