"""Runs a target's MTP layers, through transformers' `MtpModel`.

Layer d predicts draft token d, from layer d - 1's states and the tokens shifted by d more. If there is only one layer,
it runs again on its own output for each further draft token, as in vLLM.
"""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_layers import MtpLayer, MtpModel

from specviz.drafters.heads.head import Head
from specviz.drafters.heads.state import HeadState
from specviz.engine.model import Model, final_norm_tap
from specviz.engine.models import wrappers
from specviz.engine.paths.cuda.capture import GraphedStep
from specviz.engine.paths.kv_cache import ATTENTION
from specviz.errors import SpecvizError


class MtpHead(Head):
    def __init__(self, name: str, config: Any) -> None:
        text = config.get_text_config()
        if not (count := getattr(text, "num_mtp_layers", None)):
            raise SpecvizError(f"{name} has no MTP layers that transformers knows of.")
        loader: Any = wrappers.loader(config)
        with torch.device("meta"):  # a weightless copy, since the loaded target's layers may have been repacked
            self._outline = loader.from_config(copy.deepcopy(config), dtype=config.dtype)
            self._take(MtpModel(self._outline, count))
        layer_types = set(getattr(self.network.config, "layer_types", None) or [])
        if type(self.network.layers[0]) is not MtpLayer or not layer_types <= ATTENTION:
            raise SpecvizError(
                f"{name} has MTP layers with recurrent states or hyper-connections, which are not supported."
            )
        self.taps, self.longest = (final_norm_tap(text.num_hidden_layers),), self.longest if count == 1 else count

    def load(self, folder: Path) -> None:
        self._outline.config.name_or_path = str(folder)
        self._take(MtpModel.from_pretrained(self._outline, device_map={"": "cpu"}))

    def attach(self, target: Model, dtype: torch.dtype) -> None:
        super().attach(target, dtype)
        self.network.tie_with_main_model(target.network)

    def new_state(self, capacity: int) -> HeadState:
        return _State(self, capacity)

    def _take(self, network: Any) -> None:
        network.embed_tokens = network.shared_head = network.rotary_emb = None  # `attach` ties these to the target's
        self.network = network


class _State(HeadState):
    _latest: Tensor  # the state of the last row that was run

    def __init__(self, head: MtpHead, capacity: int) -> None:
        self._head, self._depths = head, len(head.network.layers)
        self._steps = [GraphedStep(partial(self._forward, depth), head.device) for depth in range(self._depths)]
        super().__init__(self._depths, capacity, head.device)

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
                self._latest, self._logits = self._steps[0](row, self._latest, draft_token)
        return self._logits

    def warm(self, longest: int) -> None:
        for depth, step in enumerate(self._steps):
            for width in range(1, longest + depth + 2):  # layer d runs its last d rows again
                hidden, ids = self._head.blank_rows(width)
                step.capture(hidden[:, 0], ids)

    def _run_layer(self, depth: int) -> None:
        start, inputs = self._settled[depth], self._inputs[depth]
        assert inputs is not None and self._following is not None
        skipped = start - self._first
        ids = torch.cat([self._following, self._draft_ids])[skipped + depth :]
        outputs, self._logits = self._steps[depth](start, inputs[skipped:], ids)
        if depth + 1 < self._depths:
            earlier = self._inputs[depth + 1]
            self._inputs[depth + 1] = _joined(None if earlier is None else earlier[:skipped], outputs)
        self._settled[depth], self._latest = max(self._rows - depth, 0), outputs[-1:]

    def _forward(self, depth: int, start: Tensor, states: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Every row's output state, and the last row's logits."""
        network, (rows, _) = self._head.network, self._seek(start, len(ids))
        outputs = network.forward_layer(depth, states[None], rows[None] + depth + 1, self._cache, input_ids=ids[None])
        return outputs[0], network._project_to_logits(outputs[0, -1:])[:, : self._head.vocab_size].float()


def _joined(earlier: Tensor | None, later: Tensor) -> Tensor:
    return later if earlier is None else torch.cat([earlier, later])
