"""A comparison's scores and races, grouped by drafter, and the set of prompts on which drafters are compared."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from specviz.analysis.comparison import counts
from specviz.analysis.comparison.replay import Passes, Replay
from specviz.analysis.run import metrics
from specviz.prompts import Prompt
from specviz.record.comparison import Candidate, Comparison
from specviz.record.run import Lane
from specviz.record.scores import DIGITS, Answer, Score
from specviz.record.thinking import ends_thinking
from specviz.settings import MAX_DRAFT_LENGTH, DraftLength

LENGTHS = range(1, MAX_DRAFT_LENGTH + 1)
NO_CATEGORY = "no category"
LONGEST_NAME = 100  # of a category or a token. A report repeats names, so this bounds its size


@dataclass
class Races:
    """One drafter's races at one draft length. Each dict is keyed by prompt."""

    counts: dict[int, np.ndarray] = field(default_factory=dict)
    lanes: dict[int, Lane] = field(default_factory=dict)


@dataclass
class DrafterEvidence:
    """All that is known of one drafter."""

    candidate: Candidate
    scores: dict[int, Score] = field(default_factory=dict)
    races: dict[DraftLength, Races] = field(default_factory=dict)
    replay: Replay | None = None
    predicted: np.ndarray | None = None  # [compared prompts, lengths, lane, field]
    _passes: dict[int, Passes] = field(default_factory=dict)

    def agreement(self, prompts: list[int]) -> float | None:
        """The share of all positions where the first draft token is accepted. Unlike alpha, it ignores draft length."""
        if not self.replay:
            return None
        accepted = "".join(self.scores[prompt].kept for prompt in prompts)
        return 1 - accepted.count(DIGITS[0]) / len(accepted)

    def passes(self, length: int) -> Passes:
        assert self.replay
        if length not in self._passes:
            self._passes[length] = self.replay.passes(length)
        return self._passes[length]


class Evidence:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.answers = {answer.prompt: answer for answer in comparison.answers}
        self.entries = _entries(comparison)
        self.prompts = self._finished_by_all()
        self._places = {prompt: place for place, prompt in enumerate(self.prompts)}
        first: dict[str, int] = {}
        self._prompt_ids = np.array(
            [first.setdefault(_prompt_key(comparison.prompts[p]), p) for p in self.prompts], int
        )
        self.tried = sum(not each.error for each in comparison.candidates) + (comparison.removed or 0)
        for entry in self.entries:
            if self.prompts and entry.scores.keys() >= self._places.keys():
                answers, scores = [self.answers[p] for p in self.prompts], [entry.scores[p] for p in self.prompts]
                entry.replay = Replay(comparison, answers, scores)
                entry.predicted = np.stack([counts.predicted(entry.replay, length) for length in LENGTHS], 1)

    def places(self, prompts: list[int]) -> list[int]:
        """Where these prompts are in `DrafterEvidence.predicted`."""
        return [self._places[prompt] for prompt in prompts]

    def distinct(self, prompts: list[int]) -> np.ndarray:
        """An id for each prompt, counting from 0. Duplicates of a prompt share an id."""
        return np.unique(self._prompt_ids[self.places(prompts)], return_inverse=True)[1]

    def by_category(self, prompts: list[int]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for prompt in prompts:
            groups[(self.comparison.prompts[prompt].category or NO_CATEGORY)[:LONGEST_NAME]].append(prompt)
        return dict(groups)

    def looping(self, prompts: list[int]) -> list[int]:
        return [prompt for prompt in prompts if prompt in self.answers and self.answers[prompt].loops]

    def cut_off(self, prompts: list[int]) -> list[int]:
        return [p for p in prompts if p in self.answers and self.answers[p].stop_reason != "end_of_text"]

    def thinking(self, prompts: list[int]) -> list[int]:
        return [prompt for prompt in prompts if prompt in self.answers and _ends_thinking(self.answers[prompt])]

    def each_prompt(self, entry: DrafterEvidence, length: DraftLength, raced: bool, prompts: list[int]) -> np.ndarray:
        """The drafter's measured counts if `raced`, or else its predicted ones: [prompts, lane, field]."""
        if raced:
            return np.array([entry.races[length].counts[prompt] for prompt in prompts], float)
        assert entry.predicted is not None and length != "auto"
        return entry.predicted[self.places(prompts), length - 1]

    def acceptance_details(
        self, entry: DrafterEvidence, length: DraftLength, prompts: list[int]
    ) -> tuple[list[float], Counter[str]]:
        """Acceptance by position in the draft, and counts of the target's tokens where a draft token was rejected."""
        races = entry.races.get(length, Races())
        lanes = [races.lanes[prompt] for prompt in prompts if prompt in races.lanes]
        if len(lanes) == len(prompts) or not entry.replay or length == "auto":
            steps = [step for lane in lanes for step in lane.steps]
            corrections = (token for step in steps for token in step.tokens if token.outcome == "correction")
            return metrics.acceptance_by_position(steps), Counter(t.label or t.text for t in corrections)
        passes = entry.passes(length)
        chosen = np.isin(passes.answer, self.places(prompts)) & (passes.drafted > 0)
        accepted, longest = passes.accepted[chosen], passes.drafted[chosen].max(initial=0)
        missed = chosen & (passes.drafted > passes.accepted)
        positions = defaultdict(list)
        for place, position in np.stack([passes.answer, passes.position + passes.accepted], 1)[missed].tolist():
            positions[place].append(position)
        corrected: Counter[str] = Counter()
        for place, wrong in positions.items():
            if words := entry.replay.answers[place].words:
                labels = dict(words.labels)
                corrected.update(labels.get(position, words.texts[position]) for position in wrong)
        return [float((accepted > position).mean()) for position in range(longest)], corrected

    def _finished_by_all(self) -> list[int]:
        """The prompts that every drafter has finished.

        A drafter that was added late, or that can only be raced, is ignored until it has caught up, so that it does not
        shrink the other drafters' set of prompts.
        """
        length = self.comparison.settings.draft_length
        scored = [set(entry.scores) for entry in self.entries if entry.scores]
        done = scored or [set(entry.races[length].counts) for entry in self.entries if length in entry.races]
        under_way = 0 if scored and self.comparison.results else 1  # allows for the prompt in progress
        furthest = max(map(len, done), default=0)
        return sorted(set.intersection(*(each for each in done if len(each) >= furthest - under_way))) if done else []


def _prompt_key(prompt: Prompt) -> str:
    return json.dumps([prompt.prompt.casefold().split(), prompt.messages, prompt.tools], sort_keys=True)


def _ends_thinking(answer: Answer) -> bool:
    """Older files lack `Answer.thinking`, so for them it is worked out from the answer's tokens."""
    if answer.thinking or not answer.words:
        return bool(answer.thinking)
    labels = dict(answer.words.labels)
    return ends_thinking("", (text or labels.get(at, "") for at, text in enumerate(answer.words.texts)))


def _entries(comparison: Comparison) -> list[DrafterEvidence]:
    entries = {candidate.name: DrafterEvidence(candidate) for candidate in comparison.candidates}
    working = {name: entry for name, entry in entries.items() if not entry.candidate.error}
    for score in comparison.scores:
        if score.draft in working:
            working[score.draft].scores[score.prompt] = score
    plain = {(result.prompt, result.heat): result.tally() for result in comparison.results if result.draft is None}
    for result in comparison.results:
        if result.draft in working and result.draft_length and (beside := plain.get((result.prompt, result.heat))):
            races = working[result.draft].races.setdefault(result.draft_length, Races())
            races.counts[result.prompt] = counts.measured(beside, result.tally())
            if result.lane:
                races.lanes[result.prompt] = result.lane
    return list(entries.values())
