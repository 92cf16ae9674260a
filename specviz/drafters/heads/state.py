"""A trained head's state for one sequence. Its KV cache is static, so that its steps can be CUDA graphs."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, StaticLayer


class SpanLayer(StaticLayer):
    """A static cache layer that exposes only its first `span` slots to attention."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        super().__init__(capacity)
        self.span, self.cumulative_length = capacity, torch.zeros((), dtype=torch.long, device=device)

    def update(self, *states: Any, **options: Any) -> tuple[Tensor, Tensor]:
        keys, values = super().update(*states, **options)
        return keys[:, :, : self.span], values[:, :, : self.span]

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.span, 0


class HeadState(ABC):
    """A head's KV cache for one sequence. Row i pairs the target's hidden states at token i with token i + 1."""

    def __init__(self, layers: int, capacity: int, device: torch.device) -> None:
        self.capacity, self._device = capacity, device
        self._cache = Cache(layers=[SpanLayer(capacity, device) for _ in range(layers)])
        self._slots = torch.arange(capacity, device=device)
        self.reset()

    @abstractmethod
    def extend(self, hidden: Tensor, following: Tensor) -> None:
        """Drops any draft tokens, and adds verified rows: [n, taps, hidden size] and [n]."""

    def begin(self, length: int) -> None:
        """Starts a draft of at most `length` tokens. A parallel head makes its forward pass here."""
        return

    @abstractmethod
    def logits(self, draft_token: Tensor | None) -> Tensor:
        """The next logits [1, the target's vocab]. Pass None after `begin`, and then each `draft_token` [1]."""

    @abstractmethod
    def warm(self, longest: int) -> None:
        """Captures CUDA graphs for drafts up to that length. The state must be empty."""

    def reset(self) -> None:
        self._rows = 0
        self._cache.reset()  # zeroes it, since a NaN in a masked slot would still propagate through attention

    def _seek(self, start: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Makes the next forward write `count` rows at `start` [1]. Returns their positions, and those of all keys."""
        span = self.capacity if start.is_cuda else int(start) + count  # a graph's shapes cannot depend on `start`
        for layer in self._cache.layers:
            layer.span = span
            layer.cumulative_length.copy_(start[0])
        return start + self._slots[:count], self._slots[:span]
