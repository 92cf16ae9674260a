"""Drafters that guess from the tokens alone. Their rules need no torch, and are in `request.drafters`."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import takewhile
from statistics import median
from typing import cast

from specviz.drafters.kind import DrafterKind, ModelFree
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, GoOn, Placement, ScoringCase, T
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.hardware import upload
from specviz.engine.model import Model
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.record.comparison import Candidate
from specviz.record.events import Preview, Work
from specviz.record.scores import Score, as_digits
from specviz.settings import MAX_DRAFT_LENGTH, Loading


@dataclass
class ModelFreeSource(DraftSource):
    kind: ModelFree

    @classmethod
    def load(cls, kind: DrafterKind, placement: Placement) -> Work[DraftSource]:
        yield from ()
        return cls(cast(ModelFree, kind))

    @classmethod
    def preview(cls, kind: DrafterKind, loading: Loading, target: Checkpoint) -> Work[Preview]:
        yield from ()
        return Preview(kind.name)

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        return Candidate(self.kind.name, self.kind.title, "no model")

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        return FromTokens(self.kind, target, sampler)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        yield pause
        guess = self.kind.start()
        return replayed(case, lambda tokens: guess(tokens, MAX_DRAFT_LENGTH))


class FromTokens(Drafter):
    def __init__(self, kind: ModelFree, target: Model, sampler: Sampler) -> None:
        self._guess, self._target, self._sampler = kind.start(), target, sampler

    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None:
        ids = allowed(self._guess(tokens, limit)[:limit], self._target.vocab_size, self._sampler, len(tokens))
        return Draft(upload(ids, self._target.device)) if ids else None


def allowed(guesses: list[int], vocab_size: int, sampler: Sampler, position: int) -> list[int]:
    """Cut to what the target can be given, so that a rule need not know that."""
    return sampler.until_suppressed(list(takewhile(lambda id: 0 <= id < vocab_size, guesses)), position)


def judged(case: ScoringCase, guesses: list[int], position: int) -> tuple[int, int]:
    """How many would be accepted at that position of the answer, and how many offered."""
    guesses = allowed(guesses[:MAX_DRAFT_LENGTH], case.vocab_size, case.sampler, len(case.prompt.ids) + position)
    pairs = zip(guesses, case.answer.ids[position : position + MAX_DRAFT_LENGTH], strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)), len(guesses)


def replayed(case: ScoringCase, guess: Callable[[list[int]], list[int]]) -> Score:
    tokens, ids = list(case.prompt.ids), case.answer.ids
    counts, misses, seconds = [], [], []
    for position, token in enumerate(ids):
        began = time.perf_counter()
        guesses = guess(tokens)
        seconds.append(time.perf_counter() - began)
        kept, offered = judged(case, guesses, position)
        counts.append((kept, offered))
        if kept < min(offered, len(ids) - position):
            misses.append(case.miss(position, guesses[kept]))
        tokens.append(token)
    all_kept, all_offered = map(as_digits, zip(*counts, strict=True))
    return Score(all_kept, all_offered, round(seconds[0], 7), 0.0, misses, draft_seconds=round(median(seconds), 7))
