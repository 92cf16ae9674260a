"""DFlash's network. The block's tokens attend to the target's hidden states and to each other.

transformers implements it as Muse Glimmer's assistant. Other checkpoints differ in tensor names and attention masks.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import MuseGlimmerAssistantConfig, MuseGlimmerAssistantModel, Qwen3Config

from specviz.drafters.dflash import DFlashConfig
from specviz.drafters.heads.head import Head
from specviz.drafters.heads.state import HeadState
from specviz.engine.model import Taps
from specviz.engine.paths.cuda.capture import GraphedStep

SHAPE = (
    "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim rms_norm_eps "
    "rope_parameters max_position_embeddings layer_types hidden_act"
)


class DFlashHead(Head):
    autoregressive = False

    def __init__(self, config: DFlashConfig, taps: Taps) -> None:
        self.taps = taps
        self.native = config.layer.get("model_type") == MuseGlimmerAssistantConfig.model_type
        given = {key: held for key, held in config.layer.items() if key != "model_type"}
        layer = (MuseGlimmerAssistantConfig if self.native else Qwen3Config)(**given)
        shape = MuseGlimmerAssistantConfig(
            **{name: getattr(layer, name) for name in SHAPE.split()}, target_layer_ids=list(taps)
        )
        shape._attn_implementation = "sdpa"
        self.window, self.causal = given.get("sliding_window"), not config.sliding_window_non_causal
        self.mask_id, self.overhang = config.mask_token_id, config.block_size
        self.first_row = 0 if config.sample_from_anchor else 1
        self.longest = min(self.longest, config.block_size - self.first_row)
        with torch.device("meta"):
            body = self.network = MuseGlimmerAssistantModel(shape)
            if vocab_size := given.get("vocab_size"):
                body.embed_tokens = nn.Embedding(vocab_size, shape.hidden_size)
                body.lm_head = nn.Linear(shape.hidden_size, config.draft_vocab_size or vocab_size, bias=False)

    def load(self, folder: Path) -> None:
        self._assign(folder, {"model.": "", "fc.": "encoder.fc.", "hidden_norm.": "encoder.output_norm_enc."})

    def new_state(self, capacity: int) -> HeadState:
        return _State(self, capacity)

    def masks(self, block: Tensor, keys: Tensor) -> dict[str, Tensor]:
        """The attention mask of each layer type, from the positions of the block and of all keys."""
        queries, anchor = block[:, None], block[:1]
        sliding = full = (keys <= block[-1:]).expand(len(block), -1)
        if self.window and self.native:
            sliding = full & ((queries - keys).abs() <= self.window)
        elif self.window:
            sliding = (keys >= anchor - self.window) & (keys <= queries if self.causal else full)
        return {"full_attention": full[None, None], "sliding_attention": sliding[None, None]}


class _State(HeadState):
    def __init__(self, head: DFlashHead, capacity: int) -> None:
        super().__init__(len(head.network.layers), capacity, head.device)
        self._head, self._step = head, GraphedStep(self._draft_block, head.device)

    def extend(self, hidden: Tensor, following: Tensor) -> None:
        (logits,) = self._step(self._rows, hidden, following)
        self._rows, self._logits = self._rows + len(hidden), iter(logits.split(1))

    def logits(self, draft_token: Tensor | None) -> Tensor:
        return next(self._logits)

    def warm(self, longest: int) -> None:
        for width in range(1, longest + 2):
            self._step.capture(*self._head.blank_rows(width))

    def _draft_block(self, start: Tensor, hidden: Tensor, following: Tensor) -> tuple[Tensor]:
        head = self._head
        block = torch.cat([following[-1:], following.new_full((head.overhang - 1,), head.mask_id)])
        positions, keys = self._seek(start, len(hidden) + len(block))
        states = head.network(
            noise_embeds=head.embed(block)[None],
            context_hidden_states=hidden.flatten(1)[None].to(head.dtype),
            attention_mask=head.masks(positions[len(hidden) :], keys),
            position_ids=positions[None],
            cache=self._cache,
        ).last_hidden_state
        return (head.project(states[0, head.first_row :]),)
