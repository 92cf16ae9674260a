"""Verifies draft tokens against the target's finished answer, so that a drafter can be scored without a race.

Where the target wrote x, a draft token is accepted if it is x. The exception is a drafter that samples independently
of the target (`--draft-sampling paper`): given x, its token was accepted with probability min(1, draft(x) / target(x)),
and a rejected token's id is unknown.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from statistics import median
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from specviz.engine.decoding.sampling import Sampler, argmax, not_finite
from specviz.engine.hardware import upload
from specviz.engine.model import Model
from specviz.engine.text import TokenizedPrompt, Vocabulary
from specviz.record.scores import Score, Words, as_digits
from specviz.settings import MAX_DRAFT_LENGTH

T = TypeVar("T")
Verdict = tuple[bool, int | None]  # whether a draft token is accepted, and its id if that is known


@dataclass
class ScoringCase:
    """One prompt and the target's answer. Positions count from the answer's first token."""

    prompt: TokenizedPrompt
    answer: Words
    vocabulary: Vocabulary  # the target's, as is `vocab_size`
    vocab_size: int
    sampler: Sampler
    target: Model | None = None  # None if a server runs it

    def miss(self, position: int, draft_id: int) -> tuple[int, int, str]:
        """An entry of `Score.misses`."""
        return position, draft_id, self.vocabulary.label(draft_id)

    def verify_ids(self, draft_ids: list[int], position: int) -> tuple[int, int]:
        """The numbers of tokens accepted and drafted, for a draft that starts at `position`."""
        start = len(self.prompt.ids) + position
        draft_ids = self.sampler.valid_prefix(draft_ids[:MAX_DRAFT_LENGTH], start, self.vocab_size)
        pairs = zip(draft_ids, self.answer.ids[position : position + MAX_DRAFT_LENGTH], strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)), len(draft_ids)

    def verify_logits(self, logits: Tensor, first: int) -> list[Verdict]:
        """A verdict for each row of a drafter's `logits` [rows, vocab], which predict the positions from `first` on."""
        device, count, sampler, settings = logits.device, len(logits), self.sampler, self.sampler.settings
        ids, before = self.answer.ids[first : first + count], self.prompt.ids + self.answer.ids[:first]
        scores = self.penalise(logits, before, upload(ids[:-1], device) if count > 1 else None)
        if not scores.amax(1).isfinite().all():
            raise not_finite("draft")
        if settings.compares_picks:
            noisy = not settings.greedy and settings.draft_sampling == "shared"
            draft_ids = sampler.pick(sampler.distribution(scores), len(before)) if noisy else argmax(scores)
            return [(draft_id == id, draft_id) for draft_id, id in zip(draft_ids.tolist(), ids, strict=True)]
        assert self.answer.probs
        # The prompt is part of the seed, so that different prompts get independent rolls.
        rolls = np.random.default_rng([settings.seed or 0, first, *self.prompt.ids]).random(count)
        draft_probs = sampler.distribution(scores).gather(1, upload(ids, device)[:, None])[:, 0].tolist()
        accepted = rolls * self.answer.probs[first : first + count] < draft_probs
        return [(each, None) for each in accepted.tolist()]

    def penalise(self, logits: Tensor, tokens: list[int], after: Tensor | None) -> Tensor:
        """As `Sampler.penalise`, with a drafter's `logits` first padded or cut to the target's vocabulary."""
        logits = torch.nn.functional.pad(logits, (0, self.vocab_size - logits.shape[1]), value=-torch.inf)
        return self.sampler.penalise(logits, tokens, after)

    def replay(self, propose: Callable[[list[int]], list[int]]) -> Score:
        """Scores a deterministic drafter by asking it for its longest draft at every position."""
        tokens, ids = list(self.prompt.ids), self.answer.ids
        counts, misses, seconds = [], [], []
        for position, token in enumerate(ids):
            began = time.perf_counter()
            draft_ids = propose(tokens)
            seconds.append(time.perf_counter() - began)
            accepted, drafted = self.verify_ids(draft_ids, position)
            counts.append((accepted, drafted))
            if accepted < min(drafted, len(ids) - position):
                misses.append(self.miss(position, draft_ids[accepted]))
            tokens.append(token)
        kept, offered = map(as_digits, zip(*counts, strict=True))
        return Score(kept, offered, round(seconds[0], 7), 0.0, misses, draft_seconds=round(median(seconds), 7))


@torch.inference_mode()
def in_inference_mode(work: Callable[[], T]) -> T:
    """Calls `work` in inference mode. The mode is thread-local, so a generator must not hold it across a yield."""
    return work()
