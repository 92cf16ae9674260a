"""Races worked out from scores, at any draft length and with no model.

A guess matters only if every guess before it was kept, and then the drafter has seen the true text. So what a pass
gains depends only on where it begins, which is what a score holds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from specviz.analysis import theory
from specviz.record.comparison import Comparison
from specviz.record.scores import DIGITS, Answer, Score

_VALUES = bytes.maketrans(DIGITS.encode(), bytes(range(len(DIGITS))))


@dataclass
class Passes:
    """Each array has an item for each pass of the target, through one answer after another."""

    answer: np.ndarray  # its place in the replay's list
    position: np.ndarray  # in that answer, of the first token that the pass gains
    made: np.ndarray  # guesses
    drafted: np.ndarray  # as a race counts them: none after the end of text
    accepted: np.ndarray
    gained: np.ndarray
    draft_seconds: np.ndarray  # predicted, and without reading the prompt
    target_seconds: np.ndarray


class Replay:
    def __init__(self, comparison: Comparison, answers: Sequence[Answer], scores: Sequence[Score]) -> None:
        assert comparison.setup
        self.answers, self.scores = answers, scores
        self._costs = np.array(theory.relative_pass_costs(comparison.setup.pass_costs))
        self._pass_seconds = np.array([answer.pass_seconds for answer in answers])
        self._guess_seconds = np.array([score.guess_seconds for score in scores])
        self._draft_seconds = np.array([score.draft_seconds or 0.0 for score in scores])
        tokens = np.array([answer.tokens for answer in answers])
        ended = np.array([answer.stop_reason == "end_of_text" for answer in answers])
        room = np.where(ended, np.maximum(tokens, comparison.settings.max_new_tokens), tokens)
        # The rest have an item for each token of every answer.
        self._answer = np.repeat(np.arange(len(answers)), tokens)
        self._position = np.arange(len(self._answer)) - (tokens.cumsum() - tokens)[self._answer]
        self._left = tokens[self._answer] - self._position
        self._kept = np.minimum(_counts(score.kept for score in scores), self._left)
        self._offered = _counts(score.offered or DIGITS[-1] * len(score.kept) for score in scores)
        self._room = room[self._answer] - self._position - 1  # the last place is never drafted
        self._paid = _counts(score.copied or DIGITS[0] * len(score.kept) for score in scores) == 0
        starts = zip((tokens.cumsum() - tokens).tolist(), scores, strict=True)
        listed = [(start + at, *rest) for start, score in starts for at, *rest in score.exceptions or []]
        self._exceptions = np.array(listed, np.int64).reshape(-1, 4)

    def passes(self, length: int) -> Passes:
        limit = np.minimum(self._room, length)
        guesses = np.minimum(self._offered, limit)
        accepted = np.minimum(self._kept, guesses)
        places, _, kept, offered = self._exceptions[limit[self._exceptions[:, 0]] == self._exceptions[:, 1]].T
        guesses[places], accepted[places] = offered, np.minimum(kept, self._left[places])
        gained = np.minimum(accepted + 1, self._left)
        # An answer's last pass ends exactly where the next answer begins, so one walk goes through them all.
        strides, starts, at = gained.tolist(), [], 0
        while at < len(strides):
            starts.append(at)
            at += strides[at]
        begun = np.array(starts)
        answer, guesses, accepted, gained = (each[begun] for each in (self._answer, guesses, accepted, gained))
        per_draft = self._draft_seconds[answer]
        return Passes(
            answer,
            self._position[begun],
            made=guesses,
            drafted=np.where(gained == accepted, accepted, guesses),
            accepted=accepted,
            gained=gained,
            draft_seconds=self._paid[begun] * (guesses * self._guess_seconds[answer] + (guesses > 0) * per_draft),
            target_seconds=self._costs[guesses] * self._pass_seconds[answer],
        )


def _counts(digits: Iterable[str]) -> np.ndarray:
    return np.frombuffer("".join(digits).encode().translate(_VALUES), np.uint8).astype(np.int64)
