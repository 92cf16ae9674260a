"""DFlash's network. The target's hidden states become each layer's keys and values, and the block attends to those
and to itself. As in the serving engines, the block has only the rows that the draft needs.
"""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

from specviz.drafters.dflash import MUSE, Attention, DFlashConfig
from specviz.drafters.heads.decoder import DecoderHead, Weights, read_weights, renamed
from specviz.drafters.heads.state import HeadState
from specviz.engine.model import Taps
from specviz.engine.paths.cuda.capture import GraphedStep
from specviz.errors import SpecvizError

MASK_FILE = "mask_embedding.pt"  # a trained embedding for the mask token, in place of its row of the table


class DFlashHead(DecoderHead):
    autoregressive = False
    config: DFlashConfig

    def __init__(self, config: DFlashConfig, taps: Taps, target_size: int) -> None:
        super().__init__(config, taps, target_size)
        if (config.use_swa or any(config.sliding())) and not (config.swa_window_size or config.sliding_window):
            raise ValueError("it has sliding-window layers, but no sliding_window")
        self.attention = config.attention()
        self.first_row = 0 if config.sample_from_anchor else 1  # the first that gives a draft token
        self.longest = min(self.longest, config.block_size - self.first_row)
        self.overhang = self.longest + 1
        with torch.device("meta"):
            self.network.hidden_norm, self.network.mask_embedding = self._norm(config.hidden_size), None

    @property
    def scored_lengths(self) -> Sequence[int]:
        """Every length if a layer is bidirectional, as logits then depend on it. Otherwise two, to fit the cost."""
        causal = all(each.causal for each in self.attention)
        return sorted({1, self.longest}) if causal else range(1, self.longest + 1)

    def load(self, folder: Path) -> None:
        self._assign(self._weights(folder))

    def new_state(self, capacity: int) -> HeadState:
        return BlockState(self, capacity)

    def cache_context(self, hidden: Tensor, positions: Tensor, cache: Any) -> None:
        """Writes every layer's keys and values for the taps [n, taps, the target's hidden size]."""
        body = self.network
        context = body.hidden_norm(body.fc(hidden.flatten(1)[None].to(self.dtype)))
        cos, sin = body.rotary_emb(context, positions[None])
        for index, attention in enumerate(layer.self_attn for layer in body.layers):
            heads = (1, len(hidden), -1, attention.head_dim)
            keys = attention.k_norm(attention.k_proj(context).view(heads)).transpose(1, 2)
            _, keys = apply_rotary_pos_emb(keys, keys, cos, sin)
            cache.update(keys, attention.v_proj(context).view(heads).transpose(1, 2), index)

    def block(self, anchor: Tensor, positions: Tensor, keys: Tensor, cache: Any) -> tuple[Tensor, Tensor]:
        """The normed states and the logits of the rows that give draft tokens. `keys` are all keys' positions."""
        body, config = self.network, self.config
        mask = body.mask_embedding
        mask = self.embed(torch.full_like(anchor, config.mask_token_id)) if mask is None else mask[None]
        x = torch.cat([self.embed(anchor), mask.expand(len(positions) - 1, -1)])[None] * config.input_embedding_scale
        shared = {"position_embeddings": body.rotary_emb(x, positions[None]), "cache": cache}
        masks = {kind: self._visible(kind, positions, keys)[None, None] for kind in dict.fromkeys(self.attention)}
        for layer, kind in zip(body.layers, self.attention, strict=True):
            x = self._run_layer(layer, x, attention_mask=masks[kind], **shared)
        states = body.norm(x[0, self.first_row :])
        logits = self.project(states) * config.output_multiplier
        if cap := config.final_logit_softcapping:
            logits = torch.where(logits.isinf(), logits, (logits / cap).tanh() * cap)
        return states, logits

    def _run_layer(self, layer: Any, x: Tensor, **attention: Any) -> Tensor:
        return layer(x, **attention)

    def _visible(self, kind: Attention, block: Tensor, keys: Tensor) -> Tensor:
        """The attention mask [block, keys]. A window's far edge is where the head's own framework puts it."""
        queries = block[:, None]
        visible = keys <= (queries if kind.causal else queries[-1:].expand_as(queries))
        if kind.window is None:
            return visible
        if self.config.from_speculators_layout:
            return visible & (keys >= block[:1] - kind.window)
        return visible & ((queries - keys).abs() < kind.window + (self.config.model_type == MUSE))

    def _weights(self, folder: Path) -> Weights:
        """The checkpoint's tensors, with the options that Qwen3's layers lack folded into them."""
        weights = renamed(read_weights(folder), {"encoder.fc.": "fc.", "encoder.output_norm_enc.": "hidden_norm."})
        config, head_dim = self.config, self.network.config.head_dim
        for name, held in weights.items():
            part = name.partition(".self_attn.")[2]
            if part.startswith("v_proj") and config.attention_value_scale != 1:
                weights[name] = held.float() * config.attention_value_scale
            elif part.startswith(("q_", "k_")) and not config.is_neox_style:  # each head's even channels, then its odd
                weights[name] = held.unflatten(0, (-1, head_dim // 2, 2)).transpose(1, 2).flatten(0, 2)
        if (folder / MASK_FILE).exists():
            saved = torch.load(folder / MASK_FILE, map_location="cpu", weights_only=True)
            saved = saved if isinstance(saved, dict) else {"embedding": saved}
            if saved.get("mask_token_id", config.mask_token_id) != config.mask_token_id:
                raise SpecvizError(f"Its {MASK_FILE} is for another mask token than its config names.")
            self.network.mask_embedding = nn.Parameter(torch.empty(config.hidden_size))
            weights["mask_embedding"] = saved["embedding"].flatten()
        return weights


class BlockState(HeadState):
    """DFlash's state. Caching and drafting are separate steps, to need widths + lengths graphs, not their product."""

    def __init__(self, head: DFlashHead, capacity: int) -> None:
        super().__init__(len(head.network.layers), capacity, head.device)
        self._head = head
        self._context, self._block = GraphedStep(self._cache_rows, head.device), GraphedStep(self._draft, head.device)

    def extend(self, hidden: Tensor, following: Tensor) -> None:
        self._context(self._rows, hidden)
        self._rows, self._anchor = self._rows + len(hidden), following[-1:]

    def begin(self, length: int) -> None:
        states, logits = self._block(self._rows, self._anchor.expand(self._head.first_row + length))
        self._positions = zip(states.split(1), logits.split(1), strict=True)

    def logits(self, draft_token: Tensor | None) -> Tensor:
        return next(self._positions)[1]

    def warm(self, longest: int) -> None:
        for width in range(1, longest + 2):
            self._context.capture(self._head.blank_rows(width)[0])
        for length in range(1, longest + 1):
            self._block.capture(self._head.blank_rows(self._head.first_row + length)[1])

    def _cache_rows(self, start: Tensor, hidden: Tensor) -> tuple[()]:
        self._head.cache_context(hidden, self._seek(start, len(hidden))[0], self._cache)
        return ()

    def _draft(self, start: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """Runs the block. `anchors` repeats the anchor for each row, since the input's length selects the graph."""
        return self._head.block(anchors[:1], *self._seek(start, len(anchors)), self._cache)


class RescoringHead(DFlashHead):
    """After the block's one pass, it adjusts each position's logits for the token that was drafted before it."""

    @abstractmethod
    def rescore(self, state: Tensor, logits: Tensor, previous: Tensor) -> Tensor:
        """Returns one position's `logits` [1, vocab], adjusted for its `state` [1, size] and `previous` token [1]."""

    def new_state(self, capacity: int) -> HeadState:
        return _RescoringState(self, capacity)


class _RescoringState(BlockState):
    def __init__(self, head: RescoringHead, capacity: int) -> None:
        super().__init__(head, capacity)
        self._rescore = GraphedStep(lambda _, *inputs: (head.rescore(*inputs),), head.device)

    def logits(self, draft_token: Tensor | None) -> Tensor:
        return self._rescore(0, *next(self._positions), self._anchor if draft_token is None else draft_token)[0]

    def warm(self, longest: int) -> None:
        super().warm(longest)
        head, (hidden, ids) = self._head, self._head.blank_rows(1)
        logits = torch.zeros(1, head.vocab_size, device=head.device)
        self._rescore.capture(hidden.new_zeros(1, head.config.hidden_size), logits, ids)
