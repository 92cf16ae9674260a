"""Statistics for one drafter at one draft length, treating the prompts as a random sample of similar prompts."""

import bisect
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from specviz.analysis import intervals
from specviz.analysis.comparison import counts
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.intervals import Jackknife
from specviz.record.results import ratio
from specviz.settings import DraftLength

# The family-wise error rate, split over a comparison's drafters or pairs. It is below 5% to allow for choosing the best
# draft length and for skewed timings. tests/analysis/test_chance.py checks that the overall rate is within 5%.
FALSE_CLAIM = 0.035
GROWTHS = 1.15 ** np.arange(1, 34)  # multiples of the number of prompts, up to about 100


class Sample:
    def __init__(
        self, evidence: Evidence, each_prompt: np.ndarray, prompts: list[int], length: DraftLength, raced: bool
    ) -> None:
        """`each_prompt` is [prompts, lane, field]. A race on a busy machine counts as predicted, not as raced."""
        self.each_prompt, self.length, self.raced = each_prompt, length, raced and not evidence.comparison.busy
        self.plain, self.ours = counts.tallies(each_prompt.sum(0))
        self.speedup: float = self.plain.seconds / self.ours.seconds
        self._tried, self._timed = max(evidence.tried, 1), not evidence.comparison.served
        units = evidence.distinct(prompts)
        self._repeats = np.bincount(units)
        self._units = intervals.summed_by(units, each_prompt)  # duplicates of a prompt are one sampling unit

    @property
    def decode_speedup(self) -> float | None:
        return ratio(self.plain.decode_seconds_per_token, self.ours.decode_seconds_per_token)

    @property
    def draft_cost(self) -> float | None:
        draft_token = ratio(self.ours.writing_draft_seconds, self.ours.writing_drafted)
        return ratio(draft_token, self.plain.decode_seconds_per_token)

    def interval(
        self, scale: float = 1.0, no_surer_than: "Sample | None" = None, growth: float = 1.0
    ) -> list[float] | None:
        """The speed-up's interval, widened for the number of drafters tried so that it also holds for the best one."""
        if self._jackknife is None:
            return None
        margin = max(sample._margin(growth) for sample in (self, no_surer_than or self))
        interval = intervals.time_interval(self.speedup * scale, margin, self.length)
        return intervals.explained_by_drafts(interval, self.ours.drafted, self.ours.accepted)

    def differs_from(self, other: "Sample", growth: float = 1.0) -> bool:
        """A paired test on the ratio of the two speed-ups, so that each prompt's difficulty cancels out."""
        if self._jackknife is None or other._jackknife is None or not (self.ours.drafted or other.ours.drafted):
            return False
        ours, theirs = (counts.tallies(sample._units)[1].passes for sample in (self, other))
        # A lower bound on the error, as in McNemar's test: each pass that only one drafter needed is a random event.
        least = math.sqrt(abs(ours - theirs) @ self._repeats) / max(ours.sum(), theirs.sum())
        tail = FALSE_CLAIM / 2 / max(math.comb(self._tried, 2), 1)
        margin = (self._jackknife - other._jackknife).margin(tail, least, growth)
        floor = intervals.TIMING if self.raced == other.raced else max(self._floor, other._floor)
        return abs(math.log(self.speedup / other.speedup)) > max(margin, floor)

    def more_prompts(self, settled: Callable[[float], bool]) -> int | None:
        """How many more similar prompts should make `settled(growth)` true, if the current estimates hold.

        `growth` is a multiple of the current number of prompts. None if a hundred times as many would not be enough.
        """
        if not settled(GROWTHS[-1]):
            return None
        growth = GROWTHS[bisect.bisect_left(GROWTHS, True, key=settled)]
        return math.ceil(len(self._units) * (growth - 1))

    @cached_property
    def _jackknife(self) -> Jackknife | None:
        if len(self._units) < 2:
            return None
        return Jackknife.of(self._units, counts.speedup, weights=counts.tallies(self._units)[0].seconds)

    @property
    def _floor(self) -> float:
        """The part of the margin that more prompts cannot reduce. Only passes with a draft have prediction error."""
        if self.raced:
            return intervals.TIMING
        return max(intervals.PREDICTION * self.ours.drafting_passes / self.ours.passes, intervals.TIMING) * self._timed

    def _margin(self, growth: float) -> float:
        assert self._jackknife
        _, units = counts.tallies(self._units)
        # A lower bound on the error: acceptance is binomial, and each rejection costs at least half a pass.
        misses = units.accepted * units.rejected / np.maximum(units.accepted + units.rejected, 1)
        least = math.sqrt(misses @ self._repeats) / 2 / self.ours.passes
        tail = FALSE_CLAIM / (self._tried + 1)  # the + 1 makes the test two-sided for a single drafter
        return max(self._jackknife.margin(tail, least, growth), self._floor)
