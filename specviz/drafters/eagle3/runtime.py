"""EAGLE-3's network. Its first layer takes a token's embedding concatenated with a state. For verified tokens that
state is a projection of the target's hidden states, and for draft tokens it is the head's own previous output.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from specviz.drafters.eagle3 import Eagle3Config
from specviz.drafters.heads.decoder import DecoderHead, read_weights, renamed
from specviz.drafters.heads.state import HeadState
from specviz.engine.model import Taps
from specviz.engine.paths.cuda.capture import GraphedStep


class Eagle3Head(DecoderHead):
    config: Eagle3Config

    def __init__(self, config: Eagle3Config, taps: Taps, target_size: int) -> None:
        super().__init__(config, taps, target_size)
        body, first, self._windows = self.network, self.network.layers[0], config.windows()
        with torch.device("meta"):
            for name in ("q_proj", "k_proj", "v_proj"):
                outputs = getattr(first.self_attn, name).out_features
                setattr(first.self_attn, name, nn.Linear(2 * config.hidden_size, outputs, bias=False))
            first.hidden_norm = self._norm(config.hidden_size)
            body.input_norm = self._norm(len(taps) * target_size) if config.norm_before_fc else None
            body.fc_norm = nn.ModuleList(self._norm(target_size) for _ in taps) if config.fc_norm else None

    def load(self, folder: Path) -> None:
        weights = read_weights(folder)
        if not any(name.startswith("layers.") for name in weights):
            del self.network.layers[1:]  # a `midlayer` is the only layer, even if the config has the target's depth
        self._assign(renamed(weights, {"midlayer.": "layers.0."}))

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
        if window := self._windows[layer]:
            keys = torch.arange(visible.shape[1], device=visible.device)
            visible = visible & (keys > positions[:, None] - window)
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
