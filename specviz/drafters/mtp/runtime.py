"""Runs a target's MTP layers, through transformers' `MtpModel`.

Layer d predicts draft token d, from layer d - 1's states and the tokens shifted by d more. If there is only one layer,
it runs again on its own output for each further draft token, as in vLLM.
"""

import copy
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers.cache_utils import StaticCompressedLayer
from transformers.core_model_loading import convert_and_load_state_dict_in_model
from transformers.modeling_layers import MtpLayer, MtpModel
from transformers.modeling_utils import LoadStateDictConfig
from transformers.quantizers import AutoHfQuantizer

from specviz.drafters.heads.head import Head
from specviz.drafters.heads.state import HeadState, SpanLayer
from specviz.drafters.mtp import SHARES_INDICES, layer_keys
from specviz.engine.model import Model, final_norm_tap
from specviz.engine.models import hub, wrappers
from specviz.engine.paths.cuda.capture import GraphedStep
from specviz.engine.paths.kv_cache import ATTENTION
from specviz.errors import SpecvizError

SPARSE = "indexed_attention"  # DeepSeek's sparse attention, in which an indexer picks the keys for each query
SHARED_WITH_TARGET = r"shared_head|embed_tokens|rotary_emb"  # some checkpoints hold a copy in each MTP layer


class MtpHead(Head):
    indexer: "_SharedIndexer | None" = None

    def __init__(self, name: str, config: Any) -> None:
        config = copy.deepcopy(config)
        text, loader = config.get_text_config(), wrappers.loader(config)
        keys, depth = layer_keys(name, text), text.num_hidden_layers
        assert loader
        with torch.device("meta"):  # a weightless copy, since the loaded target's layers may have been repacked
            outline = loader.from_config(config, dtype=config.dtype)
            outline.config.get_text_config().update(keys)
            count = outline.config.get_text_config().num_mtp_layers
            network: Any = MtpModel(outline, count)
        self.layer_types = getattr(network.config, "layer_types", None) or ["full_attention"] * count
        if type(network.layers[0]) is not MtpLayer or not set(self.layer_types) <= {*ATTENTION, SPARSE}:
            raise SpecvizError(
                f"{name} has MTP layers with recurrent states or hyper-connections, which are not supported."
            )
        network.embed_tokens = network.shared_head = network.rotary_emb = None  # `attach` ties these to the target's
        for weight in network.parameters():  # so that a 16-bit checkpoint is not widened as it loads
            weight.data = weight.data.to(outline.dtype)
        # transformers finds layers that follow the target's only at the depths of the models that it knows.
        appended = {rf"model\.layers\.{depth + layer}\." for layer in range(count)}
        outline._keys_to_ignore_on_load_unexpected = {*(outline._keys_to_ignore_on_load_unexpected or ()), *appended}
        self.network, self._outline = network, outline
        self.taps, self.longest = (final_norm_tap(depth),), self.longest if count == 1 else count

    def load(self, folder: Path) -> None:
        """Loads the MTP weights. `MtpModel.from_pretrained` would drop FP8 scales, and use the unscaled values."""
        network, weights = self.network, _tensors(folder, MtpModel.get_mtp_weights_regex(self._outline))
        conversions, quantizer = network.get_weight_conversions(self._outline), None
        if any(key.endswith(".weight_scale_inv") for key in weights):
            quantizer = AutoHfQuantizer.from_config({"quant_method": "fp8", "dequantize": True}, pre_quantized=True)
            conversions = quantizer.update_weight_conversions(conversions, network)
        dtype = self._outline.dtype
        how = LoadStateDictConfig(
            weight_mapping=conversions, hf_quantizer=quantizer, device_map={"": "cpu"}, dtype=dtype
        )
        report, _ = convert_and_load_state_dict_in_model(network, weights, how)
        if report.missing_keys == network.state_dict().keys():
            raise SpecvizError("the checkpoint was saved without its MTP layers, as fine-tuned models often are.")
        ours = tuple(f"layers.{layer}." for layer in range(len(network.layers)))
        unused = [key for key in report.unexpected_keys if key.startswith(ours)]
        unused = [key for key in unused if not re.search(SHARED_WITH_TARGET, key)]
        if strays := sorted(unused) + sorted(report.missing_and_mismatched()):
            raise SpecvizError(f"its weights are incomplete, or quantized otherwise than in FP8: see {strays[0]}.")
        for layer in network.layers:
            layer.mtp_block.register_forward_hook(_states_only)
        if getattr(network.config, SHARES_INDICES, False):
            attention = network.layers[0].mtp_block.self_attn
            self.indexer = attention.indexer = _SharedIndexer(attention.indexer)

    def attach(self, target: Model, dtype: torch.dtype) -> None:
        super().attach(target, dtype)
        self.network.tie_with_main_model(target.network)

    def new_state(self, capacity: int) -> HeadState:
        return _State(self, capacity)


def _tensors(folder: Path, pattern: re.Pattern[str]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for shard in hub.shards(folder, "model.safetensors"):
        with safe_open(folder / shard, "pt") as file:
            found |= {key: file.get_tensor(key) for key in filter(pattern.search, file.keys())}
    return found


def _states_only(block: nn.Module, inputs: Any, output: Any) -> Tensor:
    """A forward hook that drops the indices that GLM-5's decoder layer returns, which `MtpLayer` does not expect."""
    return output[0] if isinstance(output, tuple) else output


class _SharedIndexer(nn.Module):
    """Runs the indexer for verified rows. A draft token's row reuses the indices of the last verified one."""

    def __init__(self, indexer: nn.Module) -> None:
        super().__init__()
        self.indexer = indexer
        self.indices: Tensor | None = None  # [1, rows, top k]. Set before each forward; None runs the indexer

    def forward(self, **inputs: Any) -> Tensor:
        if self.indices is None:
            self.indices = self.indexer(**inputs)
        return self.indices


class _SparseLayer(StaticCompressedLayer, SpanLayer):
    """A `SpanLayer` for sparse attention, which also caches the indexer's keys."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        super().__init__(capacity=capacity, device=device)
        self.max_compression_len = capacity  # or they would be allocated for the first forward's span


class _State(HeadState):
    _latest: Tensor  # the state of the last row that was run
    _indices: list[Tensor]  # the last verified row's sparse-attention indices, if draft tokens reuse them

    def __init__(self, head: MtpHead, capacity: int) -> None:
        self._head, self._depths = head, len(head.network.layers)
        self._steps = [GraphedStep(partial(self._forward, depth), head.device) for depth in range(self._depths)]
        # With shared indices a draft token's step differs from a verified row's, and so needs a graph of its own.
        self._next = GraphedStep(partial(self._forward, 0), head.device) if head.indexer else self._steps[0]
        super().__init__(self._depths, capacity, head.device)
        for depth, layer_type in enumerate(head.layer_types):
            if layer_type == SPARSE:
                self._cache.layers[depth] = _SparseLayer(capacity, head.device)

    def reset(self) -> None:
        super().reset()
        # Each layer's input states for the rows from `_first` on. Earlier rows are final in every layer's cache.
        self._inputs: list[Tensor | None] = [None] * self._depths
        self._following: Tensor | None = None
        self._first = 0
        self._settled = [0] * self._depths  # rows in a layer's cache that depend on no draft token

    def extend(self, hidden: Tensor, following: Tensor) -> None:
        drop, self._first = min(self._settled) - self._first, min(self._settled)
        self._inputs = [None if each is None else each[drop:] for each in self._inputs]
        self._inputs[0] = _joined(self._inputs[0], hidden[:, 0].to(self._head.dtype))
        self._following = _joined(None if self._following is None else self._following[drop:], following)
        self._rows, self._draft_ids = self._rows + len(following), following[:0]
        self._run_layer(0)

    def logits(self, draft_token: Tensor | None) -> Tensor:
        if draft_token is not None:
            self._draft_ids = torch.cat([self._draft_ids, draft_token])
            if self._depths > 1:
                self._run_layer(len(self._draft_ids))
            else:
                row = self._rows + len(self._draft_ids) - 1
                self._latest, self._logits, *_ = self._next(row, self._latest, draft_token, *self._indices)
        return self._logits

    def warm(self, longest: int) -> None:
        for depth, step in enumerate(self._steps):
            for width in range(1, longest + depth + 2):  # layer d runs its last d rows again
                hidden, ids = self._head.blank_rows(width)
                step.capture(hidden[:, 0], ids)
        if self._head.indexer:
            hidden, ids = self._head.blank_rows(1)
            self._next.capture(hidden[:, 0], ids, self._steps[0](0, hidden[:, 0], ids)[2])

    def _run_layer(self, depth: int) -> None:
        start, inputs = self._settled[depth], self._inputs[depth]
        assert inputs is not None and self._following is not None
        skipped = start - self._first
        ids = torch.cat([self._following, self._draft_ids])[skipped + depth :]
        outputs, self._logits, *self._indices = self._steps[depth](start, inputs[skipped:], ids)
        if depth + 1 < self._depths:
            earlier = self._inputs[depth + 1]
            self._inputs[depth + 1] = _joined(None if earlier is None else earlier[:skipped], outputs)
        self._settled[depth], self._latest = max(self._rows - depth, 0), outputs[-1:]

    def _forward(
        self, depth: int, start: Tensor, states: Tensor, ids: Tensor, indices: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Every row's output state, the last row's logits and, if the head shares them, the last row's indices."""
        network, indexer, (rows, _) = self._head.network, self._head.indexer, self._seek(start, len(ids))
        if indexer:
            indexer.indices = indices
        outputs = network.forward_layer(depth, states[None], rows[None] + depth + 1, self._cache, input_ids=ids[None])
        found = outputs[0], network._project_to_logits(outputs[0, -1:])[:, : self._head.vocab_size].float()
        return (*found, indexer.indices[:, -1:]) if indexer and indexer.indices is not None else found


def _joined(earlier: Tensor | None, later: Tensor) -> Tensor:
    return later if earlier is None else torch.cat([earlier, later])
