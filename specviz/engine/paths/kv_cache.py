"""KV caches that can be rolled back, for transformers' own forward.

Keys and values are simply truncated. A recurrent or convolution layer overwrites its state, so recent states are saved.
transformers' `crop` discards all saved states on each call, and is silently wrong if the one needed is missing.
"""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import (
    DynamicCompressedLayer,
    DynamicLayer,
    DynamicSlidingWindowLayer,
    LinearAttentionAndFullAttentionLayer,
    LinearAttentionAndSlidingWindowAttentionLayer,
    LinearAttentionLayer,
)

from specviz.settings import MAX_DRAFT_LENGTH

ATTENTION = {"full_attention", "sliding_attention", "chunked_attention", "attention"}
# A draft model with another tokenizer may also roll back a few tokens from before its draft.
MAX_ROLLBACK = MAX_DRAFT_LENGTH + 8
# Memory budget for the saved states of earlier passes. A draft model needs them all. A target only rolls back within
# its last pass, whose states are kept even if they exceed the budget.
SAVED_BYTES = 1e9

Forward = Callable[..., Any]  # the model's forward, with every argument bound except the cache


class RollbackCache(Protocol):
    def extend(self, forward: Forward, start: int, end: int, keep: int) -> Any:
        """The model's output for positions `start` to `end`. The last `keep` of them may be draft tokens."""

    def cut(self, cached: int, wanted: int) -> int:
        """Rolls back from `cached` tokens to `wanted` or fewer, and returns how many remain. 0 needs a new cache."""


def has_state(network: Any) -> bool:
    """Whether the model caches anything besides a key and a value per token."""
    layer_types = getattr(network.config.get_text_config(decoder=True), "layer_types", None) or []
    return not (set(layer_types) <= ATTENTION and network._supports_default_dynamic_cache())


def widest_continuation(network: Any) -> int | None:
    """The most tokens that a pass after the first may have, or None if there is no limit.

    Mamba 1's parallel scan ignores the cached state. The recurrent code path uses it, but runs only for tokens whose
    states are being recorded. Zamba records none.
    """
    if network.config.model_type == "zamba":
        return 1
    is_mamba = has_state(network) and any(hasattr(module, "dt_proj") for module in network.modules())
    return MAX_ROLLBACK if is_mamba else None


def new_cache(network: Any) -> RollbackCache:
    if not has_state(network):
        return AttentionCache()
    return HybridCache(network.config) if network._supports_default_dynamic_cache() else RecurrentCache(network)


class AttentionCache:
    def __init__(self) -> None:
        # Given no config, it keeps every key even for sliding-window layers, so it rolls back exactly.
        self.cache = DynamicCache()

    def extend(self, forward: Forward, start: int, end: int, keep: int) -> Any:
        return forward(cache=self.cache)

    def cut(self, cached: int, wanted: int) -> int:
        self.cache.crop(wanted - cached)
        return wanted


@dataclass
class _Saved:
    """Every layer's state at one position, keyed by (layer, index of the state within the layer)."""

    conv: dict[tuple[Any, int], Tensor]  # the last inputs, as many as the kernel reads
    recurrent: dict[tuple[Any, int], Tensor]

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for states in (self.conv, self.recurrent) for state in states.values())


class HybridCache:
    """For hybrid models, in which each layer has its own kind of cache."""

    def __init__(self, config: Any) -> None:
        self.cache = DynamicCache(config=config)
        layers = self.cache.layers = [_keeping_every_key(layer) for layer in self.cache.layers]
        self._stateful = [layer for layer in layers if isinstance(layer, LinearAttentionLayer)]
        self._compressed = [layer for layer in layers if isinstance(layer, DynamicCompressedLayer)]
        self._saved: dict[int, _Saved] = {}

    def extend(self, forward: Forward, start: int, end: int, keep: int) -> Any:
        # Save before the pass, since some layers overwrite their state before recording it, and some never record it.
        self._saved[start] = self._save(back=0)
        wanted = end - start if start and end - start <= MAX_ROLLBACK else min(keep, MAX_ROLLBACK)
        self.cache.activate_past_recording(recurrent_states_to_keep=wanted)
        output = forward(cache=self.cache)
        # A layer's history has its state before the pass and then, if supported, that before each of its last tokens.
        recorded = (len(layer.recurrent_states_history[number]) - 1 for layer, number in self._recurrences())
        within = max(0, min(wanted, end - start - 1, *recorded))
        self._saved |= {end - back: self._save(back) for back in range(1, within + 1)}
        for layer, number in self._convolutions():  # trim, or each pass would convolve the whole text again
            layer.conv_states[number] = _kernel_inputs(layer, number, back=0)
        affordable = min(MAX_ROLLBACK, int(SAVED_BYTES / max(1, self._saved[start].nbytes)))
        self._saved = dict(sorted(self._saved.items())[-max(affordable, within + 1) :])
        for layer in self._compressed:
            for history in layer.compression_history.values():
                del history[:-MAX_ROLLBACK]
        return output

    def cut(self, cached: int, wanted: int) -> int:
        position = max((saved for saved in self._saved if saved <= wanted), default=0)
        if not position:
            return 0
        saved = self._saved[position]
        for (layer, number), inputs in saved.conv.items():
            layer.conv_states[number] = inputs
        for (layer, number), state in saved.recurrent.items():
            layer.recurrent_states[number].copy_(state)  # some layers update their state in place
        for layer in self.cache.layers:
            if isinstance(layer, LinearAttentionLayer):
                layer.cumulative_length_linear.fill_(position)
                if isinstance(layer, DynamicLayer):
                    DynamicLayer.crop(layer, position - cached)
            else:
                layer.crop(position - cached)
        # A compressed layer, once cropped, cannot go further back.
        self._saved = {} if self._compressed else {at: states for at, states in self._saved.items() if at < position}
        return position

    def _save(self, back: int) -> _Saved:
        """The states of `back` tokens ago, which the last pass must have recorded."""
        conv = {state: _kernel_inputs(*state, back) for state in self._convolutions()}
        return _Saved(conv, {state: _recurrent_state(*state, back) for state in self._recurrences()})

    def _convolutions(self) -> list[tuple[Any, int]]:
        states = ((layer, layer.is_conv_states_initialized) for layer in self._stateful)
        return [(layer, number) for layer, in_use in states for number in in_use if in_use[number]]

    def _recurrences(self) -> list[tuple[Any, int]]:
        states = ((layer, layer.is_recurrent_states_initialized) for layer in self._stateful)
        return [(layer, number) for layer, in_use in states for number in in_use if in_use[number]]


class RecurrentCache:
    """For models with their own cache class, such as RWKV. The whole cache is deep-copied before each pass."""

    def __init__(self, network: Any) -> None:
        self._keyword = "state" if "state" in inspect.signature(network.forward).parameters else "cache"
        self._state: Any = None
        self._saved: dict[int, Any] = {}

    def extend(self, forward: Forward, start: int, end: int, keep: int) -> Any:
        self._saved[start] = copy.deepcopy(self._state)
        # Only one-token passes, as in autoregressive drafting, need to be rolled back several at a time.
        self._saved = dict(sorted(self._saved.items())[-(MAX_ROLLBACK if end - start == 1 else 2) :])
        output = forward(**{self._keyword: self._state})
        self._state = output.get(self._keyword)
        return output

    def cut(self, cached: int, wanted: int) -> int:
        position = max((saved for saved in self._saved if saved <= wanted), default=0)
        self._state = self._saved.get(position)
        self._saved = {at: state for at, state in self._saved.items() if at < position}
        return position


def _kernel_inputs(layer: Any, number: int, back: int) -> Tensor:
    """A copy of a convolution's input window as it was `back` tokens ago, zero-padded on the left."""
    inputs = layer.conv_states[number]
    inputs = inputs[..., : inputs.shape[-1] - back]
    return torch.nn.functional.pad(inputs, (layer.conv_kernel_size[number] - inputs.shape[-1], 0))  # negative trims


def _recurrent_state(layer: Any, number: int, back: int) -> Tensor:
    return layer.recurrent_states_history[number][-back] if back else layer.recurrent_states[number].clone()


def _keeping_every_key(layer: Any) -> Any:
    """Swaps a sliding-window layer for one that keeps every key. The attention mask still enforces the window."""
    if type(layer) is LinearAttentionAndSlidingWindowAttentionLayer:
        return LinearAttentionAndFullAttentionLayer(layer.number_of_states)
    return DynamicLayer() if type(layer) is DynamicSlidingWindowLayer else layer
