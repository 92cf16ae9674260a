"""Suffix decoding, alone and with another drafter behind it."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from torch import Tensor

from specviz.conversation import Conversation
from specviz.drafters.history import started_from
from specviz.drafters.kind import DrafterKind
from specviz.drafters.suffix import Hybrid, Suffix
from specviz.drafters.suffix_matching import Match, Matcher
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, GoOn, Placement, ScoringCase, T
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.drafters import load_drafter, source_of
from specviz.engine.drafters.model_free import allowed, judged, replayed
from specviz.engine.hardware import upload
from specviz.engine.model import Model
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.record.comparison import Candidate
from specviz.record.events import Preview, Work
from specviz.record.run import Copied
from specviz.record.scores import DIGITS, Score, Words, as_digits
from specviz.request.request import Request
from specviz.settings import MAX_DRAFT_LENGTH, Loading

# The hybrid gives a copied token the chance votes / (voters + DOUBT / tokens matched), and copies only where it expects
# WORTH_COPYING to be accepted. With less, it loses to the model alone on varied chat.
DOUBT, WORTH_COPYING, LEAST_CHANCE = 2.0, 2.5, 0.15


@dataclass
class SuffixSource(DraftSource):
    kind: DrafterKind
    request: Request

    @classmethod
    def load(cls, kind: DrafterKind, placement: Placement) -> Work[DraftSource]:
        yield from ()
        return cls(kind, placement.request)

    @classmethod
    def preview(cls, kind: DrafterKind, loading: Loading, target: Checkpoint) -> Work[Preview]:
        yield from ()
        return Preview(kind.name)

    @property
    def identity(self) -> str:
        return self.request.history.digest

    @property
    def note(self) -> str | None:
        history = self.request.history
        return started_from(len(history.given), history.name) if history.given else None

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        count = len(self.request.history.given)
        given = f", given earlier answers ({count:,})" if count else ""
        return Candidate(self.kind.name, Suffix.title + given, "no model")

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        return Copying(self, target, sampler, prompt)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        yield pause
        matcher, found = self.matcher(case.vocabulary, case.prompt, case.answer), []

        def guess(tokens: list[int]) -> list[int]:
            found.append(matcher.matches(tokens))
            return match.ids if (match := found[-1].best(MAX_DRAFT_LENGTH)) else []

        score, exceptions = replayed(case, guess), []
        for position, matches in enumerate(found):
            usual = [DIGITS.index(digits[position]) for digits in (score.kept, str(score.offered))]
            for limit in range(1, MAX_DRAFT_LENGTH if len(matches.voted) > 1 else 0):
                counts = judged(case, cast(Match, matches.best(limit)).ids[:limit], position)
                if list(counts) != [min(count, limit) for count in usual]:
                    exceptions.append((position, limit, *counts))
        return replace(score, exceptions=exceptions or None)

    def matcher(self, vocabulary: Vocabulary, prompt: TokenizedPrompt, answer: Words | None = None) -> Matcher:
        def template_ids() -> list[int]:
            # Not from `prompt`: the corpus must be the same whichever lane builds it, a warm-up included.
            asked = self.request.conversation
            greeting = Conversation.of("Hello", raw=asked.raw, thinking=asked.thinking)
            return vocabulary.tokenize(greeting).ids if vocabulary.uses_template(greeting) else []

        text = "".join(answer.texts) if answer else None
        return self.request.history.matcher(prompt.conversation, vocabulary.encode, template_ids, text)


class HybridSource(DraftSource):
    def __init__(self, kind: DrafterKind, suffix: SuffixSource, fallback: DraftSource) -> None:
        self.kind, self._suffix, self._fallback = kind, suffix, fallback
        self.model, self.taps, self.weight_bytes = fallback.model, fallback.taps, fallback.weight_bytes
        self.guesses_in_turn = fallback.guesses_in_turn

    @classmethod
    def load(cls, kind: DrafterKind, placement: Placement) -> Work[DraftSource]:
        fallback = yield from load_drafter(cast(Hybrid, kind).fallback.name, placement)
        return cls(kind, SuffixSource(kind, placement.request), fallback)

    @classmethod
    def preview(cls, kind: DrafterKind, loading: Loading, target: Checkpoint) -> Work[Preview]:
        fallback = cast(Hybrid, kind).fallback
        return replace((yield from source_of(fallback).preview(fallback, loading, target)), name=kind.name)

    @property
    def identity(self) -> str:
        return self._suffix.identity + self._fallback.identity

    @property
    def revisions(self) -> dict[str, str]:
        return self._fallback.revisions

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        own, behind = (each.describe(vocabulary, vocab_size) for each in (self._suffix, self._fallback))
        return replace(behind, name=self.kind.name, drafter=f"{own.drafter}, or else {behind.drafter}")

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        fallback = self._fallback.start(target, sampler, prompt, new_tokens)
        return CopyingOrElse(self._suffix, target, sampler, prompt, fallback)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        behind, matcher = (
            (yield from self._fallback.score(case, pause)),
            self._suffix.matcher(case.vocabulary, case.prompt, case.answer),
        )
        own = replayed(case, lambda tokens: match.ids if (match := trusted(matcher, tokens)) else [])
        copied = [digit != DIGITS[0] for digit in str(own.offered)]

        def merged(ours: str | None, theirs: str | None) -> str:
            pairs = zip(str(ours), theirs or DIGITS[-1] * len(copied), strict=True)
            return "".join(pair[0 if copies else 1] for pair, copies in zip(pairs, copied, strict=True))

        # A draft model's misses are listed where they fall, and here every pass needs its own.
        theirs, misses = {miss[0]: miss[1:] for miss in behind.misses or []}, list(own.misses or [])
        for position, digit in enumerate(behind.kept):
            if not copied[position] and (miss := theirs.get(position) or theirs.get(position + DIGITS.index(digit))):
                misses.append((position, *miss))
        kept, offered = merged(own.kept, behind.kept), merged(own.offered, behind.offered)
        return replace(behind, kept=kept, offered=offered, misses=sorted(misses), copied=as_digits(copied))


def trusted(matcher: Matcher, tokens: list[int]) -> Match | None:
    """The best match as far as it is likely to hold, if that is far enough."""
    if not (match := matcher.matches(tokens).best(MAX_DRAFT_LENGTH)):
        return None
    votes = np.array(match.votes)
    chances = np.cumprod(votes / ([match.voters, *votes[:-1]] + DOUBT / (match.matched + np.arange(len(votes)))))
    likely = chances[chances >= LEAST_CHANCE]
    return replace(match, ids=match.ids[: len(likely)]) if likely.sum() >= WORTH_COPYING else None


class Copying(Drafter):
    def __init__(self, source: SuffixSource, target: Model, sampler: Sampler, prompt: TokenizedPrompt) -> None:
        self._matcher, self.note = source.matcher(target.vocabulary, prompt), source.note
        self._target, self._sampler, self._prompt_length = target, sampler, len(prompt.ids)

    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None:
        return self._draft(self._matcher.matches(tokens).best(limit), tokens, limit)

    def _draft(self, match: Match | None, tokens: list[int], limit: int) -> Draft | None:
        target = self._target
        if not match or not (ids := allowed(match.ids[:limit], target.vocab_size, self._sampler, len(tokens))):
            return None
        text = target.vocabulary.decode(tokens[-match.matched :])
        copied = Copied("history", match.matched, text, match.answer, match.votes[0], match.voters)
        if not match.answer:
            copied.place = "prompt" if match.position < self._prompt_length else "answer"
        return Draft(upload(ids, target.device), copied=copied)


class CopyingOrElse(Copying):
    def __init__(
        self, source: SuffixSource, target: Model, sampler: Sampler, prompt: TokenizedPrompt, fallback: Drafter
    ) -> None:
        super().__init__(source, target, sampler, prompt)
        self._fallback = fallback

    def propose(self, tokens: list[int], limit: int, go_on: GoOn | None) -> Draft | None:
        draft = self._draft(trusted(self._matcher, tokens), tokens, limit) or self._fallback.propose(
            tokens, limit, go_on
        )
        self.note = self._fallback.note or self.note
        return draft

    def warm(self, longest: int) -> None:
        self._fallback.warm(longest)

    def prefill_chunk(self, prompt: list[int]) -> bool:
        return self._fallback.prefill_chunk(prompt)

    def observe(self, hidden: Tensor) -> None:
        self._fallback.observe(hidden)

    def close(self) -> None:
        self._fallback.close()
