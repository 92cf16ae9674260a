"""DFlash2's network: DFlash's, with a convolution before and after each attention and MLP, and the selector."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from specviz.drafters.dflash.runtime import RescoringHead
from specviz.drafters.dflash2 import DFlash2Config
from specviz.engine.model import Taps


class _Convolutions(nn.Module):
    """Two causal convolutions along the block, around a sublayer whose input sets both kernels, row by row."""

    def __init__(self, config: DFlash2Config) -> None:
        super().__init__()
        size, width = config.hidden_size, config.conv_kernel_size
        if size % config.conv_group_size:
            raise ValueError("conv_group_size does not divide hidden_size")
        self.base_kernel = nn.Parameter(torch.empty(2, width, size))
        self.kernel_projection = nn.Linear(size, 2 * width * size // config.conv_group_size, bias=False)

    def forward(self, sublayer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """`x` is [1, rows, size]."""
        dynamic = self.kernel_projection(x[0]).unflatten(1, (*self.base_kernel.shape[:2], -1))
        grouped = self.base_kernel.unflatten(2, (dynamic.shape[-1], -1))
        before, after = (grouped + dynamic[..., None]).flatten(3).unbind(1)  # each [rows, width, size]
        return _convolve(sublayer(_convolve(x, before)), after)


def _convolve(x: Tensor, kernels: Tensor) -> Tensor:
    """Row i is the sum over `lag` of kernels[i, lag] * x[i - lag]. Rows before the block count as zero."""
    rows, width, _ = kernels.shape
    lagged = torch.stack([nn.functional.pad(x, (0, 0, lag, 0))[:, :rows] for lag in range(width)], 2)
    return (kernels * lagged).sum(2)


class DFlash2Head(RescoringHead):
    config: DFlash2Config

    def __init__(self, config: DFlash2Config, taps: Taps, target_size: int) -> None:
        super().__init__(config, taps, target_size)
        with torch.device("meta"):
            for layer in self.network.layers:
                layer.attention_conv, layer.mlp_conv = _Convolutions(config), _Convolutions(config)
            selector = self.network.candidate_selector = nn.Module()
            selector.predecessor_codebook = nn.Parameter(torch.empty(config.vocab_size, config.selector_rank))
            selector.successor_codebook = nn.Parameter(torch.empty(config.vocab_size, config.selector_rank))
            selector.hidden_projection = nn.Linear(config.hidden_size, config.selector_rank, bias=False)

    def rescore(self, state: Tensor, logits: Tensor, previous: Tensor) -> Tensor:
        """Only the top k tokens can be drafted. Each gains a score for following `previous`."""
        selector, (top, candidates) = self.network.candidate_selector, logits[0].topk(self.config.selector_top_k)
        query = selector.predecessor_codebook[previous] * selector.hidden_projection(state)
        scores = top + (selector.successor_codebook[candidates].float() * query.float()).sum(1)
        return torch.full_like(logits, -torch.inf).index_copy_(1, candidates, scores[None])

    def _run_layer(self, layer: Any, x: Tensor, **attention: Any) -> Tensor:
        x = x + layer.attention_conv(lambda normed: layer.self_attn(normed, **attention)[0], layer.input_layernorm(x))
        return x + layer.mlp_conv(layer.mlp, layer.post_attention_layernorm(x))
