"""EAGLE-3's network. Its first layer takes a token's embedding concatenated with a state. For verified tokens that
state is a projection of the target's hidden states, and for draft tokens it is the head's own previous output.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from specviz.drafters.eagle3 import Eagle3Config
from specviz.drafters.heads.head import Head
from specviz.drafters.heads.state import HeadState
from specviz.engine.model import Taps
from specviz.engine.paths.cuda.capture import GraphedStep


class Eagle3Head(Head):
    def __init__(self, config: Eagle3Config, taps: Taps, target_size: int) -> None:
        self.taps, self.config = taps, config
        layer = {key: held for key, held in config.layer.items() if key not in ("model_type", "architectures")}
        shape = AutoConfig.for_model("qwen3" if config.layer.get("model_type") == "qwen3" else "llama", **layer)
        size, width = shape.hidden_size, len(taps) * target_size
        with torch.device("meta"):
            body = self.network = AutoModel.from_config(shape, attn_implementation="sdpa")
            first, norm = body.layers[0], lambda count: type(body.norm)(count, eps=shape.rms_norm_eps)
            for name in ("q_proj", "k_proj", "v_proj"):
                outputs = getattr(first.self_attn, name).out_features
                setattr(first.self_attn, name, nn.Linear(2 * size, outputs, bias=shape.attention_bias))
            first.hidden_norm, body.fc = norm(size), nn.Linear(width, size, bias=False)
            body.lm_head = nn.Linear(size, config.draft_vocab_size or shape.vocab_size, bias=False)
            body.input_norm = norm(width) if config.norm_before_fc else None
            body.fc_norm = nn.ModuleList(norm(target_size) for _ in taps) if config.fc_norm else None

    def load(self, folder: Path) -> None:
        self._assign(folder, {"midlayer.": "layers.0."})

    def new_state(self, capacity: int) -> HeadState:
        return _State(self, capacity)

    def mixed(self, hidden: Tensor) -> Tensor:
        """Projects the taps [..., taps, the target's hidden size] to [..., the head's hidden size]."""
        body, hidden = self.network, hidden.to(self.dtype)
        if body.fc_norm:
            hidden = torch.stack([norm(each) for norm, each in zip(body.fc_norm, hidden.unbind(-2), strict=True)], -2)
        return body.fc(body.input_norm(hidden.flatten(-2)) if body.input_norm else hidden.flatten(-2))

    def step(self, states: Tensor, ids: Tensor, positions: Tensor, visible: Tensor, cache: Any) -> Tensor:
        """States [batch, n, size] and tokens [batch, n] to the next states. `visible` is the mask [n, cached + n]."""
        body, first = self.network, self.network.layers[0]
        shared = {"position_embeddings": body.rotary_emb(states, positions[None]), "cache": cache}
        normed = first.hidden_norm(states)
        x = torch.cat([first.input_layernorm(self.embed(ids)), normed], -1)
        x = first.self_attn(x, attention_mask=self._mask(0, visible, positions), **shared)[0]
        x = x + (normed if self.config.norm_before_residual else states)
        x = x + first.mlp(first.post_attention_layernorm(x))
        for index, layer in enumerate(body.layers[1:], 1):
            x = layer(x, attention_mask=self._mask(index, visible, positions), **shared)
        return body.norm(x) if self.config.norm_output else x

    def normed(self, states: Tensor) -> Tensor:
        return states if self.config.norm_output else self.network.norm(states)

    def _mask(self, layer: int, visible: Tensor, positions: Tensor) -> Tensor:
        shape = self.network.config
        if (getattr(shape, "layer_types", None) or [""] * (layer + 1))[layer] == "sliding_attention":
            keys = torch.arange(visible.shape[1], device=visible.device)
            visible = visible & (keys > positions[:, None] - shape.sliding_window)
        return visible[None, None]


class _State(HeadState):
    def __init__(self, head: Eagle3Head, capacity: int) -> None:
        super().__init__(len(head.network.layers), capacity, head.device)
        self._head, self._drafted = head, 0
        self._verified = GraphedStep(lambda start, hidden, ids: self._step(start, head.mixed(hidden), ids), head.device)
        self._next = GraphedStep(self._step, head.device)

    def extend(self, hidden: Tensor, following: Tensor) -> None:
        self._latest, self._logits = self._verified(self._rows, hidden, following)
        self._rows, self._drafted = self._rows + len(following), 0

    def logits(self, draft_token: Tensor | None) -> Tensor:
        if draft_token is not None:
            self._latest, self._logits = self._next(self._rows + self._drafted, self._latest, draft_token)
            self._drafted += 1
        return self._logits

    def warm(self, longest: int) -> None:
        for width in range(1, longest + 2):
            self._verified.capture(*self._head.blank_rows(width))
        hidden, ids = self._head.blank_rows(1)
        self._next.capture(self._head.mixed(hidden), ids)

    def _step(self, start: Tensor, states: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The last row's state [1, size] and logits."""
        head, (positions, keys) = self._head, self._seek(start, len(ids))
        latest = head.step(states[None], ids[None], positions, keys <= positions[:, None], self._cache)[0, -1:]
        return latest, head.project(head.normed(latest))
