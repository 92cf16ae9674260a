"""Every number shown for a comparison: a row for each drafter, best first, all on the same prompts."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from specviz.analysis import intervals, theory
from specviz.analysis.comparison import counts
from specviz.analysis.comparison.evidence import LENGTHS, LONGEST_NAME, DrafterEvidence, Evidence
from specviz.analysis.comparison.sample import Sample
from specviz.analysis.intervals import Outcome
from specviz.record.comparison import Comparison
from specviz.record.results import Tally
from specviz.settings import DraftLength

LONGEST_TEXT = 2000  # characters of any text that a report copies from the saved file
STRETCHES = 10  # points on the plot of acceptance length against requests seen
BETTER = 1.02  # another draft length is suggested if its predicted speed-up is this many times higher
SLOWER = 0.95  # a category counts as slower below this speed-up, since it has too few prompts for an interval


@dataclass
class AtLength:
    """A drafter's figures at one draft length."""

    draft_length: Any
    raced: bool = False  # otherwise the speed-ups and the interval are predicted
    speedup: float | None = None
    speedup_interval: list[float] | None = None  # needs two different prompts
    decode_speedup: float | None = None
    prediction_error: float | None = None
    tokens_per_pass: float | None = None
    step_cost: float | None = None  # the time for each pass, in units of the plain lane's time for each token
    alpha: float | None = None
    acceptance_rate: float | None = None
    drafting_share: float | None = None
    outcome: Outcome = "unknown"


@dataclass(kw_only=True)
class DrafterRow(AtLength):
    draft: str
    extra_bytes: int
    error: str | None
    scored: bool = False
    prompts: int = 0
    raced_prompts: int = 0
    predicted_speedup: float | None = None
    suggested_length: int | None = None  # a length that was not raced, but is predicted to beat the one that was
    speedup_without_loops: float | None = None
    gains_without_loops: bool = False
    plain_seconds: float | None = None  # for an answer, on average
    draft_cost: float | None = None
    guesses_per_pass: float | None = None
    identical_prompts: int = 0
    identical: bool | None = None
    agreement: float | None = None  # see `DrafterEvidence.agreement`
    more_prompts: int | None = None  # how many more should settle whether it gains, if that is undecided
    tied_with: list[str] = field(default_factory=list)
    more_prompts_to_separate: dict[str, int | None] = field(default_factory=dict)  # for each of `tied_with`
    by_length: dict[int, AtLength] = field(default_factory=dict)
    tokens_per_pass_by_length: dict[int, float | None] = field(default_factory=dict)
    measured: dict[int, float] = field(default_factory=dict)  # speed-up by draft length
    intervals: dict[Any, list[float]] = field(default_factory=dict)  # of the raced speed-ups, by draft length
    predicted: dict[int, float] = field(default_factory=dict)
    acceptance_by_position: list[float] = field(default_factory=list)
    by_category: dict[str, float] = field(default_factory=dict)
    loses_on: list[str] = field(default_factory=list)
    by_requests_seen: list[tuple[int, float]] = field(default_factory=list)  # (requests, acceptance length)
    tokens_per_pass_by_category: dict[str, float] = field(default_factory=dict)
    most_missed: list[tuple[str, int]] = field(default_factory=list)


def rank(evidence: Evidence, prompts: list[int]) -> list[DrafterRow]:
    """Ranks the drafters on `prompts`, which must be a subset of `evidence.prompts`."""
    builders = [_RowBuilder(evidence, entry, prompts) for entry in evidence.entries]
    builders.sort(key=lambda builder: -(builder.row.speedup or 0))
    standing = [(builder.row, builder.sample) for builder in builders if builder.sample]
    for (ours, sample), (theirs, other) in itertools.combinations(standing, 2):
        if not sample.differs_from(other):
            more = sample.more_prompts(partial(sample.differs_from, other))
            for row, rival in ((ours, theirs), (theirs, ours)):
                row.tied_with.append(rival.draft)
                row.more_prompts_to_separate[rival.draft] = more
    return [builder.row for builder in builders]


def settles(interval: list[float] | None) -> bool:
    """Whether the interval either shows a gain or rules one out."""
    return intervals.outcome(interval) == "faster" or intervals.rules_out_a_gain(interval)


def _figures(length: DraftLength, sample: Sample, beside: Sample | None = None, scale: float = 1.0) -> AtLength:
    """One length's figures. `scale` calibrates a prediction to the race `beside`, whose margin is its minimum."""
    sums, speedup = sample.ours, sample.speedup * scale
    tokens_per_pass, interval = sums.tokens / sums.passes, sample.interval(scale, beside)
    return AtLength(
        length,
        sample.raced,
        speedup,
        interval,
        sample.decode_speedup and sample.decode_speedup * scale,
        tokens_per_pass=tokens_per_pass,
        step_cost=tokens_per_pass / speedup,
        alpha=sums.alpha,
        acceptance_rate=sums.acceptance_rate,
        drafting_share=sums.drafting_passes / sums.passes,
        outcome=intervals.outcome(interval),
    )


class _RowBuilder:
    """Builds one drafter's row. Races take precedence over predictions once they cover every prompt."""

    def __init__(self, evidence: Evidence, entry: DrafterEvidence, prompts: list[int]) -> None:
        self._evidence, self._entry, self._prompts = evidence, entry, prompts
        covered = {length: sum(p in races.counts for p in prompts) for length, races in entry.races.items()}
        self._raced = {k: self._sample(k, True, prompts) for k, count in covered.items() if 0 < count == len(prompts)}
        self._scored = {k: self._sample(k, False, prompts) for k in LENGTHS if entry.replay and prompts}
        length, candidate = self._length(), entry.candidate
        self.sample = self._raced.get(length) or self._scored.get(length)
        self.row = DrafterRow(
            **vars(self._at(length) if self.sample else AtLength(length)),
            draft=candidate.name,
            extra_bytes=candidate.weight_bytes,
            error=candidate.error and candidate.error[:LONGEST_TEXT],
            scored=bool(self._scored),
            raced_prompts=max(covered.values(), default=0),
        )
        if self.sample:
            self._add_details(self.sample)
            self._add_lengths(self.sample)

    def _sample(self, length: DraftLength, raced: bool, prompts: list[int]) -> Sample:
        each_prompt = self._evidence.each_prompt(self._entry, length, raced, prompts)
        return Sample(self._evidence, each_prompt, prompts, length, raced)

    def _at(self, length: Any) -> AtLength:
        race, score = self._raced.get(length), self._scored.get(length)
        if race is None:
            return _figures(length, self._scored[length])
        error = score.speedup / race.speedup - 1 if score and race.raced else None
        return replace(_figures(length, race), prediction_error=error)

    def _length(self) -> Any:
        comparison, raced, scored = self._evidence.comparison, self._raced, self._scored
        asked = comparison.settings.draft_length
        if not scored or (not comparison.best_length and (asked in scored or asked in raced)):
            return asked
        choices: dict[Any, Sample] = raced or scored
        return max(choices, key=lambda length: choices[length].speedup)

    def _add_details(self, sample: Sample) -> None:
        row, evidence, prompts, sums = self.row, self._evidence, self._prompts, sample.ours
        places = {prompt: place for place, prompt in enumerate(prompts)}

        def on(some: list[int]) -> np.ndarray:
            return sample.each_prompt[[places[prompt] for prompt in some]].sum(0)

        def acceptance_length(some: list[int]) -> float:
            return counts.tallies(on(some))[1].tokens_per_pass

        row.prompts, row.draft_cost = len(prompts), sample.draft_cost
        row.plain_seconds = sample.plain.seconds / len(prompts)
        row.guesses_per_pass = sums.drafted / sums.passes
        row.agreement = self._entry.agreement(prompts)
        if not settles(row.speedup_interval):
            row.more_prompts = sample.more_prompts(lambda growth: settles(sample.interval(growth=growth)))
        if row.draft_length in self._raced:
            plain, ours = counts.tallies(sample.each_prompt)
            row.identical_prompts = int((plain.text_checksum == ours.text_checksum).sum())
            row.identical = row.identical_prompts == len(prompts)
        groups = evidence.by_category(prompts)
        row.by_category = {name: counts.speedup(on(group)) for name, group in groups.items()}
        row.tokens_per_pass_by_category = {name: acceptance_length(group) for name, group in groups.items()}
        if evidence.comparison.learns:
            size = math.ceil(len(prompts) / STRETCHES)
            stretches = [prompts[start : start + size] for start in range(0, len(prompts), size)]
            row.by_requests_seen = [(some[-1] + 1, acceptance_length(some)) for some in stretches]
        row.loses_on = [name for name, speedup in row.by_category.items() if speedup < SLOWER and sums.drafted]
        loop_free = sorted(set(prompts) - set(evidence.looping(prompts)))
        row.gains_without_loops = len(loop_free) == len(prompts) and row.outcome == "faster"
        if 0 < len(loop_free) < len(prompts):
            rest = self._sample(row.draft_length, row.draft_length in self._raced, loop_free)
            row.speedup_without_loops = rest.speedup
            row.gains_without_loops = intervals.outcome(rest.interval()) == "faster"
        row.acceptance_by_position, missed = evidence.acceptance_details(self._entry, row.draft_length, prompts)
        row.most_missed = [(text[:LONGEST_NAME], count) for text, count in missed.most_common(8)]

    def _add_lengths(self, sample: Sample) -> None:
        row, comparison = self.row, self._evidence.comparison
        raced = {length: self._at(length) for length in self._raced}
        scale, race = 1 / (1 + (row.prediction_error or 0)), sample if sample.raced else None
        predicted = {length: _figures(length, score, race, scale) for length, score in self._scored.items()}
        predicted = predicted or _by_formula(row, sample.plain, comparison)
        if comparison.best_length and row.raced:
            untried = {k: figures.speedup or 0 for k, figures in predicted.items() if k not in raced}
            own = predicted.get(row.draft_length, row).speedup or math.inf
            if max(untried.values(), default=0) > BETTER * own:
                row.suggested_length = max(untried, key=untried.__getitem__)
            if not row.scored:  # the formula is too rough to say which length is best
                predicted = {}
        row.by_length = {k: figures for k in LENGTHS if (figures := raced.get(k) or predicted.get(k))}
        row.tokens_per_pass_by_length = {
            k: figures.tokens_per_pass for k, figures in (predicted if row.scored else row.by_length).items()
        }
        row.predicted = {k: figures.speedup for k, figures in predicted.items() if figures.speedup}
        row.predicted_speedup = score.speedup if (score := self._scored.get(row.draft_length)) else None
        row.measured = {
            k: figures.speedup for k, figures in raced.items() if k != "auto" and figures.speedup and figures.raced
        }
        row.intervals = {k: figures.speedup_interval for k, figures in raced.items() if figures.speedup_interval}


def _by_formula(row: DrafterRow, plain: Tally, comparison: Comparison) -> dict[int, AtLength]:
    """For a drafter with no score: the paper's formula on its alpha and draft cost, plus the unchanged prefill."""
    one_pass, alpha, cost, share = plain.decode_seconds_per_token, row.alpha, row.draft_cost, row.drafting_share
    if alpha is None or cost is None or not share or not one_pass or not comparison.setup:
        return {}
    decode = plain.tokens * one_pass
    prefill = max(0.0, plain.seconds - decode)
    verify_costs = theory.relative_pass_costs(comparison.setup.pass_costs)

    def at(length: int) -> AtLength:
        steady = theory.speedup(alpha, length, cost, verify_costs[length], share)
        speedup, accepted = (prefill + decode) / (prefill + decode / steady), theory.tokens_per_pass(alpha, length) - 1
        tokens = 1 + share * accepted
        return AtLength(
            length, False, speedup, None, steady, None, tokens, tokens / speedup, alpha, accepted / length, share
        )

    return {length: at(length) for length in LENGTHS}
