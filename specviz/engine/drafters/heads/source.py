"""Trained heads as drafters: loading one beside its target, drafting with it, and scoring it."""

import time
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, cast

import torch
from torch import Tensor

from specviz.drafters.heads import TITLES
from specviz.drafters.kind import DrafterKind
from specviz.engine import hardware
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, GoOn, Placement, ScoringCase, T, drawn
from specviz.engine.decoding.prefill import PrefillChunks
from specviz.engine.decoding.runner import Runner
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.drafters.heads.dflash import DFlash
from specviz.engine.drafters.heads.eagle3 import Eagle3
from specviz.engine.drafters.heads.head import Head
from specviz.engine.drafters.heads.mtp import Mtp
from specviz.engine.drafters.teacher_forcing import in_inference_mode, judge
from specviz.engine.hardware import time_call, upload
from specviz.engine.model import Model
from specviz.engine.models import hub, sizing
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.head_config import head_config
from specviz.engine.models.store import NoRoom, revision_of
from specviz.engine.paths.check import TOLERANCE, Mismatch, relative_error, why_not
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.errors import ModelChanged, SpecvizError, first_line
from specviz.host import instruction_sets
from specviz.record.comparison import MOST_DRAFTERS, Candidate
from specviz.record.events import Preview, Progress, Work
from specviz.record.scores import Score, as_digits
from specviz.settings import Loading

KINDS = {"eagle3": Eagle3, "dflash": DFlash}


class HeadSource(DraftSource):
    def __init__(self, kind: DrafterKind, target_name: str, target_config: Any, folder: Path | None) -> None:
        """From configs alone. `folder` has the head's, and is None for the target's own layers."""
        self.kind, self.note = kind, None
        config = head_config(kind.name, folder) if folder else None
        self.method: Any = config.method if config else "mtp"
        try:
            if config:
                taps = config.taps_in(kind.name, target_name, target_config)
                self.head: Head = KINDS[config.method](config, taps, target_config.get_text_config().hidden_size)
                trained_for = str(config.target.get("name_or_path") or target_name)
                if Path(trained_for).name.lower() != Path(target_name).name.lower():
                    self.note = (
                        f"The head was trained for {trained_for[:200]}, and may guess less well for this target."
                    )
            else:
                self.head = Mtp(target_name, target_config)
        except SpecvizError:
            raise
        except Exception as error:
            raise SpecvizError(f"Cannot build the head {kind.name} from its config: {first_line(error)}") from None
        self.taps, self.guesses_in_turn = self.head.taps, self.head.guesses_in_turn
        self.path = self.revision = self.quantization = ""
        self.graphed: bool | None = None  # not known until the real device has been tried

    @classmethod
    def load(cls, kind: DrafterKind, placement: Placement) -> Work[DraftSource]:
        if (target := placement.target) is None:
            raise SpecvizError("A trained head reads the target's hidden states, which a server does not give.")
        name, loading = kind.model or target.name, kind.loading(placement.request.loading)
        precision = _precision(loading, target.quantization, target.device)
        local, wanted = hub.local_folder(name), loading.revisions.get(name)
        kept, current = target.heads.get(kind.name), wanted or (local and revision_of(local))
        if kept and kept.quantization == precision and current in (None, kept.revision):
            return kept._tuned(placement)
        own_folder = (yield from hub.fetch(name, weights=False)) if kind.model else None
        source = cls(kind, target.name, target.network.config, own_folder)
        target.heads = dict([item for item in target.heads.items() if item[0] != kind.name][1 - MOST_DRAFTERS :])
        if target.held_bytes + source._bytes(precision, target.device) > sizing.budget_bytes(target.device):
            raise NoRoom(f"Not enough memory for the head {kind.name} beside its target. Raise SPECVIZ_MEMORY_GB.")
        folder = yield from hub.fetch(name)
        source.revision = revision_of(folder)
        if source.revision != ((wanted or source.revision) if kind.model else target.revision):
            raise ModelChanged(name)
        yield Progress(f"Loading {kind.title}")
        yield from source._place(folder, placement, precision)
        target.heads[kind.name] = source
        return source._tuned(placement)

    @classmethod
    def preview(cls, kind: DrafterKind, loading: Loading, target: Checkpoint) -> Work[Preview]:
        folder = (yield from hub.fetch(kind.model, weights=False)) if kind.model else None
        source, device = cls(kind, target.name, target.config, folder), hardware.pick_device(loading.device)
        beside = target.own_quantization or sizing.target_quantization(loading, device)
        size = source._bytes(_precision(kind.loading(loading), beside, device), device)
        return Preview(kind.name, source.head.network.num_parameters(), size, same_tokenizer=True)

    @property
    def identity(self) -> str:
        return repr((self.revision, self.path))

    @property
    def revisions(self) -> dict[str, str]:
        return {self.kind.model: self.revision} if self.kind.model else {}

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        what = f"{TITLES[self.method]} head"
        return Candidate(
            self.kind.name, what, self.path, self.weight_bytes, quantization=self.quantization, method=self.method
        )

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        return FromHiddenStates(self, sampler, len(prompt.ids), new_tokens)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        """Later guesses feed on its own states, so it drafts afresh at every token, as far as its first miss."""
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
            kept = [0]  # the pass that takes the prompt has no draft
            for position in range(1, len(ids)):
                kept.append(replay.draft(position))
                yield pause
        first, later = median(replay.first_seconds or [0.0]), median(replay.later_seconds or [0.0])
        offered = as_digits([0] + [self.head.longest] * (len(ids) - 1))
        times = round(prefill, 7), round(later, 7)
        return Score(as_digits(kept), offered, *times, replay.misses, draft_seconds=round(max(first - later, 0), 7))

    @torch.inference_mode()
    def _tuned(self, placement: Placement) -> "HeadSource":
        """On CUDA its steps are captured in graphs, if those give what eager steps give."""
        if placement.warm and self.graphed is None and self.head.device.type == "cuda":
            eager = self._probe(graphed=False)
            try:
                if not (off := relative_error(self._probe(graphed=True), eager)) <= TOLERANCE:
                    raise Mismatch(f"its logits are off by {off:.1%}")
                self.graphed, self.path = True, f"{self.path}, CUDA graphs"
            except Exception as error:
                self.graphed, self.path = False, f"{self.path} (CUDA graphs: {why_not(error)})"
        return self

    def _probe(self, graphed: bool) -> Tensor:
        """The logits of a few short drafts, on made-up hidden states."""
        head, rows = self.head, []
        state, longest = head.new_state(4 * head.overhang), min(2, head.longest)
        if graphed:
            state.warm(longest)
        for count in (3, 1, 2):
            hidden, ids = head.blank_rows(count)
            hidden += torch.arange(count * hidden[0].numel(), device=head.device).view_as(hidden).sin()
            state.extend(hidden, ids + count)
            rows += [state.logits(ids[:1] if made else None) for made in range(longest)]
        return torch.cat(rows)

    def _bytes(self, precision: str, device: torch.device) -> int:
        return self.head.network.num_parameters() * (
            1 if precision == "int8" else hardware.compute_dtype(device).itemsize
        )

    def _place(self, folder: Path, placement: Placement, precision: str) -> Work[None]:
        target = cast(Model, placement.target)
        dtype = hardware.compute_dtype(target.device)
        try:
            self.head.load(folder)
        except Exception as error:
            if hardware.is_out_of_memory(error):
                raise
            raise SpecvizError(f"Cannot load the head {self.kind.name}: {first_line(error)}") from None
        self.quantization, self.weight_bytes = precision, self._bytes(precision, target.device)
        self.path = f"{8 * dtype.itemsize}-bit weights"
        if precision == "int8":
            self.path = yield from placement.store.preparer.quantize_head(self.kind.title, self.head.network)
        self.head.attach(target, dtype)


def _precision(loading: Loading, target: str, device: torch.device) -> str:
    """A head is quantized only for the CPU's kernels, and only to int8."""
    quantized = sizing.draft_quantization(loading, target, device) != "none"
    return "int8" if quantized and device.type == "cpu" and not instruction_sets.uncovered() else "none"


class FromHiddenStates(Drafter):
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

    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None:
        if len(tokens) == self._prompt_length or not self.prefill_chunk(tokens):
            return None
        longest = min(limit, self._head.longest)
        return drawn(self._state.logits, self._sampler, tokens, lambda made: made < longest, go_on)


class _Replay:
    """A head along a finished answer. While its guesses are accepted they are the answer's own tokens."""

    @torch.inference_mode()
    def __init__(self, case: ScoringCase, source: HeadSource, hidden: Tensor, following: Tensor) -> None:
        self._case, self._head, self._state = case, source.head, source.head.open(len(following) + 1)
        if source.graphed:
            self._state.warm(1)
        self._hidden, self._following = hidden, following
        self.misses: list[tuple[int, int, str]] = []
        self.first_seconds: list[float] = []
        self.later_seconds: list[float] = []

    def close(self) -> None:
        self._head.close(self._state)

    @torch.inference_mode()
    def extend(self, start: int, end: int) -> None:
        self._state.extend(self._hidden[start:end], self._following[start:end])

    @torch.inference_mode()
    def draft(self, position: int) -> int:
        """How many guesses are accepted in a pass that begins there."""
        case, row, began = self._case, len(self._case.prompt.ids) + position - 2, time.perf_counter()
        most = min(self._head.longest, len(case.answer.ids) - position)
        self.extend(row, row + 1)
        for depth in range(most):
            logits = self._state.logits(self._following[row + depth][None] if depth else None)
            ((accepted, guess),) = judge(case, logits, position + depth)
            (self.later_seconds if depth else self.first_seconds).append(time.perf_counter() - began)
            if not accepted:
                self.misses += [] if guess is None else [case.miss(position, guess)]
                return depth
            began = time.perf_counter()
        return most
