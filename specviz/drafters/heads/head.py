"""The base class of a trained head's network: its weights, embeddings and output head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from specviz.drafters.heads.state import HeadState
from specviz.engine.model import Model, Taps
from specviz.engine.paths.cuda.graphs import bucketed
from specviz.settings import MAX_DRAFT_LENGTH

SPARE_STATES = 2  # a comparison may race a head both alone and as suffix decoding's fallback


class Head(ABC):
    """A trained head's network. It is built on the meta device, so that it can be sized before `load`."""

    network: Any
    taps: Taps
    _spare: list[HeadState]
    longest = MAX_DRAFT_LENGTH  # the most tokens that it can draft in one step
    overhang = MAX_DRAFT_LENGTH  # the cache slots that a draft may use past the text
    autoregressive = True  # or else one forward pass gives the whole draft
    vocabulary: Tensor | None = None  # the target's id for each logit, if it has a reduced vocabulary

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    @abstractmethod
    def new_state(self, capacity: int) -> HeadState: ...

    @property
    def scored_lengths(self) -> Sequence[int]:
        """The draft lengths that scoring runs, ascending. Any other length must give a prefix of the longest draft."""
        return (self.longest,)

    def open(self, tokens: int) -> HeadState:
        """A state for that many tokens. CUDA graphs are bound to a state's buffers, so closed states are reused."""
        capacity = bucketed(tokens + self.overhang)
        if state := next((spare for spare in self._spare if spare.capacity == capacity), None):
            self._spare.remove(state)
            state.reset()
        return state or self.new_state(capacity)

    def close(self, state: HeadState) -> None:
        if self.device.type == "cuda" and state not in self._spare:
            self._spare = [*self._spare, state][-SPARE_STATES:]

    def blank_rows(self, count: int) -> tuple[Tensor, Tensor]:
        """Zero hidden states and tokens, in the shapes that `HeadState.extend` takes."""
        hidden = torch.zeros(count, len(self.taps), self._target_size, dtype=self.dtype, device=self.device)
        return hidden, torch.zeros(count, dtype=torch.long, device=self.device)

    def attach(self, target: Model, dtype: torch.dtype) -> None:
        """Moves it to the target's device, after any quantization. It copies, so that no weight stays memory-mapped."""
        for tensor in (*self.network.parameters(), *self.network.buffers()):
            wanted = dtype if isinstance(tensor, nn.Parameter) else tensor.dtype
            tensor.data = tensor.data.to(target.device, wanted, copy=True)
        self.network.eval().requires_grad_(False)
        self.vocabulary = None if self.vocabulary is None else self.vocabulary.to(target.device)
        self.target, self.vocab_size, self.dtype = target.network, target.vocab_size, dtype
        self.device, self._target_size = target.device, self.target.config.get_text_config().hidden_size  # type: ignore[union-attr, operator]
        self._spare = []

    def embed(self, ids: Tensor) -> Tensor:
        """Looks up its own embedding table, or else the target's, without the target's embedding scale."""
        table = getattr(self.network, "embed_tokens", None) or self.target.get_input_embeddings()  # type: ignore[operator]
        return table.weight[ids.to(table.weight.device)].to(ids.device, self.dtype)

    def project(self, x: Tensor) -> Tensor:
        """Normed states [n, hidden size] to logits [n, the target's vocab]."""
        own = getattr(self.network, "lm_head", None)
        return self.in_target_vocabulary((own or self.target.get_output_embeddings())(x).to(x.device).float())  # type: ignore[operator]

    def in_target_vocabulary(self, logits: Tensor) -> Tensor:
        """Maps the head's logits to [n, the target's vocab]. Tokens outside a reduced vocabulary get -inf."""
        if self.vocabulary is None:
            return logits[:, : self.vocab_size]
        return logits.new_full((len(logits), self.vocab_size), -torch.inf).index_copy_(1, self.vocabulary, logits)
