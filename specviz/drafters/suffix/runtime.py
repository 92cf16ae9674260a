"""Runs and scores suffix decoding, alone and with a fallback drafter."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from torch import Tensor

from specviz.conversation import Conversation
from specviz.drafters.history import started_from
from specviz.drafters.runtime import load_drafter, preview_drafter
from specviz.drafters.spec import DrafterSpec
from specviz.drafters.suffix import Hybrid, Suffix
from specviz.drafters.suffix.matching import Match, Matcher
from specviz.engine.decoding.drafter import Draft, Drafter, DraftSource, Placement, ShouldContinue
from specviz.engine.decoding.sampling import Sampler
from specviz.engine.decoding.scoring import ScoringCase, T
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

# The hybrid estimates that a matched token is accepted with probability votes / (voters + SMOOTHING / match length).
# It cuts the draft where the running product falls below MIN_PROB, and uses it only if it expects MIN_ACCEPTED tokens
# to be accepted. With a lower threshold it is slower than the fallback alone on varied chat.
SMOOTHING, MIN_ACCEPTED, MIN_PROB = 2.0, 2.5, 0.15


@dataclass
class SuffixSource(DraftSource):
    spec: DrafterSpec
    request: Request

    @classmethod
    def load(cls, spec: DrafterSpec, placement: Placement) -> Work[DraftSource]:
        yield from ()
        return cls(spec, placement.request)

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
        return Candidate(self.spec.name, Suffix.title + given, "no model")

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        return SuffixDrafter(self, target, sampler, prompt)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        yield pause
        matcher, found = self.matcher(case.vocabulary, case.prompt, case.answer), []

        def propose(tokens: list[int]) -> list[int]:
            found.append(matcher.matches(tokens))
            return match.ids if (match := found[-1].best(MAX_DRAFT_LENGTH)) else []

        # A lower limit can select another match. `exceptions` lists where that changes the counts.
        score, exceptions = case.replay(propose), []
        for position, matches in enumerate(found):
            usual = [DIGITS.index(digits[position]) for digits in (score.kept, str(score.offered))]
            for limit in range(1, MAX_DRAFT_LENGTH if len(matches.voted) > 1 else 0):
                counts = case.verify_ids(cast(Match, matches.best(limit)).ids[:limit], position)
                if list(counts) != [min(count, limit) for count in usual]:
                    exceptions.append((position, limit, *counts))
        return replace(score, exceptions=exceptions or None)

    def matcher(self, vocabulary: Vocabulary, prompt: TokenizedPrompt, answer: Words | None = None) -> Matcher:
        def template_ids() -> list[int]:
            # Uses a fixed greeting, not `prompt`, so that every lane and warm-up builds the same corpus.
            asked = self.request.conversation
            greeting = Conversation.of("Hello", raw=asked.raw, thinking=asked.thinking)
            return vocabulary.tokenize(greeting).ids if vocabulary.uses_template(greeting) else []

        text = "".join(answer.texts) if answer else None
        return self.request.history.matcher(prompt.conversation, vocabulary.encode, template_ids, text)


class HybridSource(DraftSource):
    def __init__(self, spec: DrafterSpec, suffix: SuffixSource, fallback: DraftSource) -> None:
        self.spec, self._suffix, self._fallback = spec, suffix, fallback
        self.model, self.taps, self.weight_bytes = fallback.model, fallback.taps, fallback.weight_bytes
        self.autoregressive, self.parallel = fallback.autoregressive, fallback.parallel

    @classmethod
    def load(cls, spec: Hybrid, placement: Placement) -> Work[DraftSource]:
        return cls(spec, SuffixSource(spec, placement.request), (yield from load_drafter(spec.fallback, placement)))

    @classmethod
    def preview(cls, spec: Hybrid, loading: Loading, target: Checkpoint) -> Work[Preview]:
        return replace((yield from preview_drafter(spec.fallback, loading, target)), name=spec.name)

    @property
    def identity(self) -> str:
        return self._suffix.identity + self._fallback.identity

    @property
    def revisions(self) -> dict[str, str]:
        return self._fallback.revisions

    def describe(self, vocabulary: Vocabulary, vocab_size: int) -> Candidate:
        own, fallback = (each.describe(vocabulary, vocab_size) for each in (self._suffix, self._fallback))
        return replace(fallback, name=self.spec.name, drafter=f"{own.drafter}, or else {fallback.drafter}")

    def start(self, target: Model, sampler: Sampler, prompt: TokenizedPrompt, new_tokens: int) -> Drafter:
        fallback = self._fallback.start(target, sampler, prompt, new_tokens)
        return HybridDrafter(self._suffix, target, sampler, prompt, fallback)

    def score(self, case: ScoringCase, pause: T) -> Generator[T, None, Score]:
        fallback = yield from self._fallback.score(case, pause)
        matcher = self._suffix.matcher(case.vocabulary, case.prompt, case.answer)
        own = case.replay(lambda tokens: match.ids if (match := _confident_match(matcher, tokens)) else [])
        copied = [digit != DIGITS[0] for digit in str(own.offered)]

        def merged(ours: str | None, theirs: str | None) -> str:
            pairs = zip(str(ours), theirs or DIGITS[-1] * len(copied), strict=True)
            return "".join(pair[0 if copies else 1] for pair, copies in zip(pairs, copied, strict=True))

        # A draft model lists a miss at the rejected token's position. Here each is listed where its draft starts.
        theirs, misses = {miss[0]: miss[1:] for miss in fallback.misses or []}, list(own.misses or [])
        for position, digit in enumerate(fallback.kept):
            if not copied[position] and (miss := theirs.get(position) or theirs.get(position + DIGITS.index(digit))):
                misses.append((position, *miss))
        kept, offered = merged(own.kept, fallback.kept), merged(own.offered, fallback.offered)
        score = replace(fallback, kept=kept, offered=offered, misses=sorted(misses), copied=as_digits(copied))
        return replace(score, exceptions=[each for each in fallback.exceptions or [] if not copied[each[0]]] or None)


def _confident_match(matcher: Matcher, tokens: list[int]) -> Match | None:
    """The likely prefix of the best match, or None if the fallback should draft instead."""
    if not (match := matcher.matches(tokens).best(MAX_DRAFT_LENGTH)):
        return None
    votes = np.array(match.votes)
    probs = np.cumprod(votes / ([match.voters, *votes[:-1]] + SMOOTHING / (match.matched + np.arange(len(votes)))))
    likely = probs[probs >= MIN_PROB]
    return replace(match, ids=match.ids[: len(likely)]) if likely.sum() >= MIN_ACCEPTED else None


class SuffixDrafter(Drafter):
    def __init__(self, source: SuffixSource, target: Model, sampler: Sampler, prompt: TokenizedPrompt) -> None:
        self._matcher, self.note = source.matcher(target.vocabulary, prompt), source.note
        self._target, self._sampler, self._prompt_length = target, sampler, len(prompt.ids)

    def propose(self, tokens: list[int], limit: int, should_continue: ShouldContinue | None) -> Draft | None:
        return self._draft(self._matcher.matches(tokens).best(limit), tokens, limit)

    def _draft(self, match: Match | None, tokens: list[int], limit: int) -> Draft | None:
        target = self._target
        if not match or not (ids := self._sampler.valid_prefix(match.ids[:limit], len(tokens), target.vocab_size)):
            return None
        text = target.vocabulary.decode(tokens[-match.matched :])
        copied = Copied("history", match.matched, text, match.answer, match.votes[0], match.voters)
        if not match.answer:
            copied.place = "prompt" if match.position < self._prompt_length else "answer"
        return Draft(upload(ids, target.device), copied=copied)


class HybridDrafter(SuffixDrafter):
    def __init__(
        self, source: SuffixSource, target: Model, sampler: Sampler, prompt: TokenizedPrompt, fallback: Drafter
    ) -> None:
        super().__init__(source, target, sampler, prompt)
        self._fallback = fallback

    def propose(self, tokens: list[int], limit: int, should_continue: ShouldContinue | None) -> Draft | None:
        draft = self._draft(_confident_match(self._matcher, tokens), tokens, limit)
        draft = draft or self._fallback.propose(tokens, limit, should_continue)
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
