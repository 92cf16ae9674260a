"""One sequence of a trained head, on a KV cache that never moves, so that its steps can be CUDA graphs."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, StaticLayer


class _Layer(StaticLayer):
    """Attention is given only the first `span` slots."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        super().__init__(capacity)
        self.span, self.cumulative_length = capacity, torch.zeros((), dtype=torch.long, device=device)

    def update(self, *states: Any, **options: Any) -> tuple[Tensor, Tensor]:
        keys, values = super().update(*states, **options)
        return keys[:, :, : self.span], values[:, :, : self.span]

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.span, 0


class HeadState(ABC):
    """Row i pairs the target's hidden states at token i with token i + 1."""

    def __init__(self, layers: int, capacity: int, device: torch.device) -> None:
        self.capacity, self._device = capacity, device
        self._cache = Cache(layers=[_Layer(capacity, device) for _ in range(layers)])
        self._slots = torch.arange(capacity, device=device)
        self.reset()

    @abstractmethod
    def extend(self, hidden: Tensor, following: Tensor) -> None:
        """Drops any draft tokens, and adds verified rows: [n, taps, hidden size] and [n]."""

    @abstractmethod
    def logits(self, draft_token: Tensor | None) -> Tensor:
        """[1, the target's vocab], for the token after the text, and then for the one after each `draft_token` [1]."""

    @abstractmethod
    def warm(self, longest: int) -> None:
        """Captures the steps of drafts up to that length. Only for an empty state."""

    def reset(self) -> None:
        self._rows = 0
        self._cache.reset()  # a NaN in a masked slot would still spread

    def _seek(self, start: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Makes the next forward write `count` rows at `start` [1]. Returns their positions, and those of all keys."""
        span = self.capacity if start.is_cuda else int(start) + count  # a graph's shapes cannot depend on `start`
        for layer in self._cache.layers:
            layer.span = span
            layer.cumulative_length.copy_(start[0])
        return start + self._slots[:count], self._slots[:span]
