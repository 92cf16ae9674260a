"""Runs any trained head: loads it beside its target, drafts with it, and scores it."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import linear_regression, median
from typing import Any, cast

import torch
from torch import Tensor

from specviz.drafters.heads import HeadSpec
from specviz.engine import hardware
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, Placement, ShouldContinue, sample_draft
from specviz.engine.decoding.prefill import PrefillChunks
from specviz.engine.decoding.runner import Runner
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.decoding.scoring import ScoringCase, T, in_inference_mode
from specviz.engine.hardware import time_call, upload
from specviz.engine.model import Model
from specviz.engine.models import hub, sizing
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.store import NoRoom, revision_of
from specviz.engine.paths.check import TOLERANCE, Mismatch, fallback_reason, relative_error
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.errors import ModelChanged, SpecvizError, first_line
from specviz.host import instruction_sets
from specviz.record.comparison import MOST_DRAFTERS, Candidate
from specviz.record.events import Preview, Progress, Work
from specviz.record.scores import Score, as_digits
from specviz.settings import Loading


class HeadSource(DraftSource):
    spec: HeadSpec

    def __init__(self, spec: HeadSpec, target_name: str, target_config: Any) -> None:
        """Builds the head from configs alone, so that a mismatch with the target is refused before any download."""
        try:
            self.spec, self.head = spec, spec.build(target_name, target_config)
        except SpecvizError:
            raise
        except Exception as error:
            raise SpecvizError(f"Cannot build the head {spec.name} from its config: {first_line(error)}") from None
        self.note, trained_for = None, spec.config and spec.config.target.name_or_path
        if trained_for and Path(trained_for).name.lower() != Path(target_name).name.lower():
            self.note = f"The head was trained for {trained_for[:200]}, and may draft less well for this target."
        self._quirks = spec.config and spec.config.quirks(target_config.get_text_config().num_hidden_layers)
        self.taps, self.longest = self.head.taps, self.head.longest
        self.autoregressive, self.parallel = self.head.autoregressive, not self.head.autoregressive
        self.path = self.revision = self.quantization = ""
        self.graphed: bool | None = None  # None until graph capture has been tried

    def is_current(self, loading: Loading, target: Model) -> bool:
        """Whether this loaded head has the precision and the revision that `loading` asks for."""
        name = self.spec.model or target.name
        precision = _precision(self.spec.loading(loading), target.quantization, target.device)
        revision = loading.revisions.get(name) or ((local := hub.local_folder(name)) and revision_of(local))
        return self.quantization == precision and revision in (None, self.revision)

    @classmethod
    def load(cls, spec: HeadSpec, placement: Placement) -> Work[DraftSource]:
        if (target := placement.target) is None:
            raise SpecvizError("A trained head reads the target's hidden states, which a server does not give.")
        name, loading = spec.model or target.name, spec.loading(placement.request.loading)
        if (loaded := target.heads.get(spec.name)) and loaded.is_current(loading, target):
            return loaded._tuned(placement)
        precision, wanted = _precision(loading, target.quantization, target.device), loading.revisions.get(name)
        source = cls(spec, target.name, target.network.config)
        target.heads = dict([item for item in target.heads.items() if item[0] != spec.name][1 - MOST_DRAFTERS :])
        if target.resident_bytes + source._bytes(precision, target.device) > sizing.budget_bytes(target.device):
            raise NoRoom(f"Not enough memory for the head {spec.name} beside its target. Raise SPECVIZ_MEMORY_GB.")
        folder = yield from hub.fetch(name)
        source.revision = revision_of(folder)
        if source.revision != ((wanted or source.revision) if spec.model else target.revision):
            raise ModelChanged(name)
        yield Progress(f"Loading {spec.title}")
        yield from source._place(folder, placement, precision)
        target.heads[spec.name] = source
        return source._tuned(placement)

    @classmethod
    def preview(cls, spec: HeadSpec, loading: Loading, target: Checkpoint) -> Work[Preview]:
        yield from ()
        source = cls(spec, target.name, target.config)
        device = hardware.pick_device(loading.device, loading.quantization)
        beside = target.own_quantization or sizing.target_quantization(loading, device)
        size = source._bytes(_precision(spec.loading(loading), beside, device), device)
        return Preview(spec.name, source.head.network.num_parameters(), size, same_tokenizer=True)

    @property
    def identity(self) -> str:
        return repr((self.revision, self.path, self.taps, self.head.scored_lengths))

    @property
    def revisions(self) -> dict[str, str]:
        return {self.spec.model: self.revision} if self.spec.model else {}

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        what, method = f"{self.spec.label} head", cast(Any, self.spec.method)
        candidate = Candidate(self.spec.name, what, self.path, self.weight_bytes, quantization=self.quantization)
        return replace(candidate, method=method, quirks=self._quirks)

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        return HeadDrafter(self, sampler, len(prompt.ids), new_tokens)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        """Drafts from every position, up to the first rejection. A head reads its own states, so no teacher forcing."""
        target, start, ids = cast(Model, case.target), len(case.prompt.ids), case.answer.ids
        text = case.prompt.ids + ids
        with closing(in_inference_mode(lambda: Runner(target, len(text), self.taps))) as runner:
            while in_inference_mode(lambda: runner.prefill_chunk(text[:-1])):
                yield pause
            in_inference_mode(lambda: runner.logits(text[:-1]))
            hidden, following = runner.hidden_until(len(text) - 1), upload(text[1:], target.device)
        with closing(_Replay(case, self, hidden, following)) as replay:
            row, prefill = 0, 0.0
            while row < start - 1:
                end = min(PrefillChunks(target).end(row), start - 1)
                prefill += time_call(partial(replay.extend, row, end), target.device)
                row = end
                yield pause
            accepted = [0]  # the prefill step has no draft
            for position in range(1, len(ids)):
                accepted.append(replay.draft(position))
                yield pause
        per_draft, per_token = replay.seconds()
        offered = as_digits([0] + [self.head.longest] * (len(ids) - 1))
        score = Score(as_digits(accepted), offered, round(prefill, 7), round(per_token, 7), replay.misses)
        return replace(score, draft_seconds=round(per_draft, 7), exceptions=replay.exceptions or None)

    @torch.inference_mode()
    def _tuned(self, placement: Placement) -> "HeadSource":
        """On CUDA, enables graphs if their logits match eager mode's."""
        if placement.warm and self.graphed is None and self.head.device.type == "cuda":
            eager = self._probe(graphed=False)
            try:
                if not (off := relative_error(self._probe(graphed=True), eager)) <= TOLERANCE:
                    raise Mismatch(f"its logits are off by {off:.1%}")
                self.graphed, self.path = True, f"{self.path}, CUDA graphs"
            except Exception as error:
                self.graphed, self.path = False, f"{self.path} (CUDA graphs: {fallback_reason(error)})"
        return self

    def _probe(self, graphed: bool) -> Tensor:
        """The logits of a few short drafts, from synthetic hidden states."""
        head, rows = self.head, []
        state, longest = head.new_state(4 * head.overhang), min(2, head.longest)
        if graphed:
            state.warm(longest)
        for count in (3, 1, 2):
            hidden, ids = head.blank_rows(count)
            hidden += torch.arange(count * hidden[0].numel(), device=head.device).view_as(hidden).sin()
            state.extend(hidden, ids + count)
            state.begin(longest)
            rows += [state.logits(ids[:1] if depth else None) for depth in range(longest)]
        return torch.cat(rows)

    def _bytes(self, precision: str, device: torch.device) -> int:
        """The head's size once loaded. Only linear layers are quantized; an embedding table keeps the compute dtype."""
        network, width = self.head.network, hardware.compute_dtype(device).itemsize
        embeddings = sum(part.weight.numel() for part in network.modules() if isinstance(part, torch.nn.Embedding))
        return embeddings * width + (network.num_parameters() - embeddings) * (1 if precision == "int8" else width)

    def _place(self, folder: Path, placement: Placement, precision: str) -> Work[None]:
        target = cast(Model, placement.target)
        dtype = hardware.compute_dtype(target.device)
        try:
            self.head.load(folder)
        except Exception as error:
            if hardware.is_out_of_memory(error):
                raise
            raise SpecvizError(f"Cannot load the head {self.spec.name}: {first_line(error)}") from None
        self.quantization, self.weight_bytes = precision, self._bytes(precision, target.device)
        self.path = f"{8 * dtype.itemsize}-bit weights"
        if precision == "int8":
            self.path = yield from placement.store.preparer.quantize_head(self.spec.title, self.head.network)
        self.head.attach(target, dtype)


def _precision(loading: Loading, target: str, device: torch.device) -> str:
    """The head's precision: "int8" if drafters are quantized and the CPU kernels apply, and otherwise "none"."""
    quantized = sizing.draft_quantization(loading, target, device) != "none"
    return "int8" if quantized and device.type == "cpu" and not instruction_sets.uncovered() else "none"


class HeadDrafter(Drafter):
    def __init__(self, source: HeadSource, sampler: Sampler, prompt_length: int, new_tokens: int) -> None:
        self._head, self._graphed, self.note = source.head, source.graphed, source.note
        self._sampler, self._prompt_length = sampler, prompt_length
        self._state, self._rows = self._head.open(prompt_length + new_tokens), 0
        self._observed: list[Tensor] = []

    def warm(self, longest: int) -> None:
        if self._graphed:
            self._state.warm(min(longest, self._head.longest))

    def close(self) -> None:
        self._head.close(self._state)

    def observe(self, hidden: Tensor) -> None:
        self._observed.append(hidden)

    def prefill_chunk(self, prompt: list[int]) -> bool:
        if not self._observed:
            return False
        hidden, self._observed = torch.cat(self._observed), []
        first, self._rows = self._rows + 1, self._rows + len(hidden)
        self._state.extend(hidden, upload(prompt[first : self._rows + 1], hidden.device))
        return True

    def propose(self, tokens: list[int], limit: int, should_continue: ShouldContinue | None) -> Draft | None:
        if len(tokens) == self._prompt_length or not self.prefill_chunk(tokens):
            return None
        longest = min(limit, self._head.longest)
        self._state.begin(longest)
        return sample_draft(
            self._state.logits, self._sampler, tokens, lambda drafted: drafted < longest, should_continue
        )


class _Replay:
    """Steps a head through a finished answer. It is fed the answer's tokens, which equal its accepted draft tokens."""

    @torch.inference_mode()
    def __init__(self, case: ScoringCase, source: HeadSource, hidden: Tensor, following: Tensor) -> None:
        self._case, self._head, self._state = case, source.head, source.head.open(len(following) + 1)
        if source.graphed:
            self._state.warm(source.longest if source.parallel else 1)
        self._hidden, self._following = hidden, following
        self.misses: list[tuple[int, int, str]] = []
        self.exceptions: list[tuple[int, int, int, int]] = []
        self._first_seconds: dict[int, list[float]] = {}  # until a draft's first token, by the draft's length
        self._later_seconds: list[float] = []

    def close(self) -> None:
        self._head.close(self._state)

    @torch.inference_mode()
    def extend(self, start: int, end: int) -> None:
        self._state.extend(self._hidden[start:end], self._following[start:end])

    @torch.inference_mode()
    def draft(self, position: int) -> int:
        """The number of tokens accepted from the longest draft that starts at `position`."""
        row = len(self._case.prompt.ids) + position - 2
        extending = time_call(partial(self.extend, row, row + 1), self._head.device)
        found = {length: self._verify(position, row, length, extending) for length in self._head.scored_lengths}
        accepted, rejected_id = found[self._head.longest]
        self.misses += [] if rejected_id is None else [self._case.miss(position, rejected_id)]
        for length, outcome in found.items():
            if outcome != ((accepted, rejected_id) if accepted < length else (length, None)):
                self.exceptions.append((position, length, outcome[0], length))
        return accepted

    def seconds(self) -> tuple[float, float]:
        """Seconds per draft, and seconds per draft token. The latter includes the cost of a wider parallel pass."""
        lengths, firsts = list(self._first_seconds), [median(each) for each in self._first_seconds.values()]
        widening = max(linear_regression(lengths, firsts).slope, 0.0) if len(lengths) > 1 else 0.0
        first = median([each - widening * length for length, each in zip(lengths, firsts, strict=True)] or [0.0])
        later = median(self._later_seconds or [0.0])
        return max(first - later, 0.0), later + widening

    def _verify(self, position: int, row: int, length: int, extending: float) -> tuple[int, int | None]:
        """How many tokens of a draft of that length are accepted, and the id of the rejected one if that is known."""
        case, began = self._case, time.perf_counter() - extending
        most = min(length, len(case.answer.ids) - position)
        self._state.begin(length)
        for depth in range(most):
            logits = self._state.logits(self._following[row + depth][None] if depth else None)
            ((accepted, draft_id),) = case.verify_logits(logits, position + depth)
            times = self._later_seconds if depth else self._first_seconds.setdefault(length, [])
            times.append(time.perf_counter() - began)
            if not accepted:
                return depth, draft_id
            began = time.perf_counter()
        return most, None
