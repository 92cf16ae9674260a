"""Scores a draft model in one pass over the target's finished answer, without the target.

A guess at a position where the target wrote x is accepted if it is x. Only a draft that samples by the paper's rule
differs: given x, its guess was accepted with chance min(1, draft(x) / target(x)), and what else it was is unknown.
"""

import statistics
from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from specviz.engine.decoding.drafter import ScoringCase, T
from specviz.engine.decoding.recorder import not_finite
from specviz.engine.decoding.runner import Runner
from specviz.engine.decoding.sampling import argmax
from specviz.engine.hardware import time_call, upload
from specviz.engine.model import Model
from specviz.record.scores import Score, as_digits
from specviz.settings import MAX_DRAFT_LENGTH

ROWS_AT_ONCE = 32  # each holds a whole vocabulary's logits, several times over
TIMED_GUESSES = 5

Verdict = tuple[bool, int | None]  # whether a guess is accepted, and what it is if that is known


def teacher_forced(case: ScoringCase, draft: Model, pause: T) -> Generator[T, None, Score]:
    ids, start = case.answer.ids, len(case.prompt.ids)
    reach = min(len(ids), draft.context - start + 1)  # the positions that it has the context to guess at
    if reach <= 0:
        return Score("0" * len(ids), "0" * len(ids), 0.0, 0.0)
    # A target with a wider head can emit an id that the draft has no embedding for.
    tokens = [token if token < draft.vocab_size else 0 for token in case.prompt.ids + ids]
    verdicts: list[Verdict] = []
    with closing(in_inference_mode(lambda: Runner(draft, len(tokens) + TIMED_GUESSES))) as runner:
        prefill, guessing = yield from _timed(case, runner, tokens[:start], pause)
        for first in range(0, reach, ROWS_AT_ONCE):
            yield pause
            verdicts += _pass_over(case, runner, tokens, first, min(first + ROWS_AT_ONCE, reach))
    kept = [0] * (len(ids) + 1)
    for position in reversed(range(reach)):
        kept[position] = kept[position + 1] + 1 if verdicts[position][0] else 0
    misses = [case.miss(at, guess) for at, (right, guess) in enumerate(verdicts) if not right and guess is not None]
    room = [max(0, draft.context - start + 1 - position) for position in range(len(ids))]
    offered = as_digits(room) if room[-1] < MAX_DRAFT_LENGTH else None
    return Score(as_digits(kept[:-1]), offered, round(prefill, 7), round(guessing, 7), misses)


def _timed(case: ScoringCase, runner: Runner, prompt: list[int], pause: T) -> Generator[T, None, tuple[float, float]]:
    """The seconds that prefill adds to the first guess, and those of a guess after it."""
    device, prefill, more = runner.model.device, 0.0, True
    guesses: list[Tensor] = []
    last = upload(prompt[-1:], device)  # fed in place of the guesses, for which it may have no embedding

    def prefill_chunk() -> None:
        nonlocal more
        more = runner.prefill_chunk(prompt)

    def guess() -> None:
        logits = runner.extend(last) if guesses else runner.logits(prompt)
        guesses.append(case.sampler.guess(_scores(case, logits, prompt, None), len(prompt) + len(guesses))[0])

    in_inference_mode(lambda: runner.warm([1]))
    while more:
        prefill += in_inference_mode(lambda: time_call(prefill_chunk, device))
        yield pause
    first = in_inference_mode(lambda: time_call(guess, device))
    later = [in_inference_mode(lambda: time_call(guess, device)) for _ in range(min(TIMED_GUESSES, runner.room))]
    each = statistics.median(later or [first])
    return max(0.0, prefill + first - each), each


@torch.inference_mode()
def _pass_over(case: ScoringCase, runner: Runner, tokens: list[int], first: int, end: int) -> list[Verdict]:
    at = len(case.prompt.ids) + first
    later = upload(tokens[at : at + end - first - 1], runner.model.device) if end - first > 1 else None
    return judge(case, runner.logits(tokens[:at], later), first)


def judge(case: ScoringCase, logits: Tensor, first: int) -> list[Verdict]:
    """Of a drafter's `logits` [rows, vocab] for the answer's positions from `first` on."""
    device, count, settings = logits.device, len(logits), case.sampler.settings
    ids, before = case.answer.ids[first : first + count], case.prompt.ids + case.answer.ids[:first]
    scores = _scores(case, logits, before, upload(ids[:-1], device) if count > 1 else None)
    if not scores.amax(1).isfinite().all():
        raise not_finite("draft")
    if settings.compares_picks:
        noisy = not settings.greedy and settings.draft_sampling == "shared"
        guesses = case.sampler.pick(case.sampler.distribution(scores), len(before)) if noisy else argmax(scores)
        return [(guess == id, guess) for guess, id in zip(guesses.tolist(), ids, strict=True)]
    assert case.answer.probs
    # The prompt is in the seed, so that the luck of these rolls evens out over prompts.
    rolls = np.random.default_rng([settings.seed or 0, first, *case.prompt.ids]).random(count)
    ours = case.sampler.distribution(scores).gather(1, upload(ids, device)[:, None])[:, 0].tolist()
    return [(kept, None) for kept in (rolls * case.answer.probs[first : first + count] < ours).tolist()]


def _scores(case: ScoringCase, logits: Tensor, tokens: list[int], after: Tensor | None) -> Tensor:
    """The draft's, over the target's vocabulary: [rows, vocab]."""
    logits = torch.nn.functional.pad(logits, (0, case.vocab_size - logits.shape[1]), value=-torch.inf)
    return case.sampler.penalise(logits, tokens, after)


@torch.inference_mode()
def in_inference_mode(work: Callable[[], T]) -> T:
    """Inference mode belongs to a thread, and a generator may be resumed on another: so it never spans a yield."""
    return work()
