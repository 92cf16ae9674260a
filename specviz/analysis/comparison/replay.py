"""Computes races from scores, at any draft length, without running a model.

A draft token matters only if all those before it were accepted, in which case the drafter's context was the target's
own text. So the tokens that a pass gains depend only on its start position, and a score records them per position.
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
    """Each array has one item per target pass, with all the answers concatenated."""

    answer: np.ndarray  # index into `Replay.answers`
    position: np.ndarray  # in that answer, of the first token that the pass gains
    proposed: np.ndarray  # draft tokens
    drafted: np.ndarray  # as a race counts them, excluding any after the end-of-text token
    accepted: np.ndarray
    gained: np.ndarray
    draft_seconds: np.ndarray  # predicted, excluding prefill
    target_seconds: np.ndarray


class Replay:
    def __init__(self, comparison: Comparison, answers: Sequence[Answer], scores: Sequence[Score]) -> None:
        assert comparison.setup
        self.answers, self.scores = answers, scores
        self._costs = np.array(theory.relative_pass_costs(comparison.setup.pass_costs))
        self._pass_seconds = np.array([answer.pass_seconds for answer in answers])
        self._token_seconds = np.array([score.guess_seconds for score in scores])
        self._draft_seconds = np.array([score.draft_seconds or 0.0 for score in scores])
        tokens = np.array([answer.tokens for answer in answers])
        ended = np.array([answer.stop_reason == "end_of_text" for answer in answers])
        room = np.where(ended, np.maximum(tokens, comparison.settings.max_new_tokens), tokens)
        # The arrays below have one item per token, with all the answers concatenated.
        self._answer = np.repeat(np.arange(len(answers)), tokens)
        self._position = np.arange(len(self._answer)) - (tokens.cumsum() - tokens)[self._answer]
        self._left = tokens[self._answer] - self._position
        self._accepted = np.minimum(_counts(score.kept for score in scores), self._left)
        self._offered = _counts(score.offered or DIGITS[-1] * len(score.kept) for score in scores)
        self._room = room[self._answer] - self._position - 1  # the last allowed token is never drafted
        # Whether the draft costs drafting time. A draft that suffix decoding supplied does not.
        self._paid = _counts(score.copied or DIGITS[0] * len(score.kept) for score in scores) == 0
        starts = zip((tokens.cumsum() - tokens).tolist(), scores, strict=True)
        listed = [(start + at, *rest) for start, score in starts for at, *rest in score.exceptions or []]
        self._exceptions = np.array(listed, np.int64).reshape(-1, 4)

    def passes(self, length: int) -> Passes:
        limit = np.minimum(self._room, length)
        proposed = np.minimum(self._offered, limit)
        accepted = np.minimum(self._accepted, proposed)
        places, _, matched, offered = self._exceptions[limit[self._exceptions[:, 0]] == self._exceptions[:, 1]].T
        proposed[places], accepted[places] = offered, np.minimum(matched, self._left[places])
        gained = np.minimum(accepted + 1, self._left)
        # An answer's last pass ends exactly where the next answer begins, so one loop covers all the answers.
        strides, starts, at = gained.tolist(), [], 0
        while at < len(strides):
            starts.append(at)
            at += strides[at]
        begun = np.array(starts)
        answer, proposed, accepted, gained = (each[begun] for each in (self._answer, proposed, accepted, gained))
        per_draft = self._draft_seconds[answer]
        return Passes(
            answer,
            self._position[begun],
            proposed=proposed,
            drafted=np.where(gained == accepted, accepted, proposed),
            accepted=accepted,
            gained=gained,
            draft_seconds=self._paid[begun] * (proposed * self._token_seconds[answer] + (proposed > 0) * per_draft),
            target_seconds=self._costs[proposed] * self._pass_seconds[answer],
        )


def _counts(digits: Iterable[str]) -> np.ndarray:
    return np.frombuffer("".join(digits).encode().translate(_VALUES), np.uint8).astype(np.int64)
