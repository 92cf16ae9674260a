"""One drafter at one length on some prompts, taken as a sample of all prompts like them."""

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

# The chance of a false claim, which a comparison's drafters or pairs share. The rest of 5% allows for picking a length,
# and for times being skewed: tests/analysis/test_chance.py holds the outcome to 5%.
FALSE_CLAIM = 0.035
GROWTHS = 1.15 ** np.arange(1, 34)  # of the number of prompts, up to a hundredfold


class Sample:
    def __init__(
        self, evidence: Evidence, each_prompt: np.ndarray, prompts: list[int], length: DraftLength, raced: bool
    ) -> None:
        """`each_prompt` is counts for each prompt. A busy race has estimated times, and counts as predicted."""
        self.each_prompt, self.length, self.raced = each_prompt, length, raced and not evidence.comparison.busy
        self.plain, self.ours = counts.tallies(each_prompt.sum(0))
        self.speedup: float = self.plain.seconds / self.ours.seconds
        self._tried, self._timed = max(evidence.tried, 1), not evidence.comparison.served
        units = evidence.distinct(prompts)
        self._repeats = np.bincount(units)
        self._units = intervals.summed_by(units, each_prompt)  # a prompt's repeats are one unit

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
        """It is widened for the number of drafters tried, so that it holds for whichever looks best."""
        if self._jackknife is None:
            return None
        margin = max(sample._margin(growth) for sample in (self, no_surer_than or self))
        interval = intervals.time_interval(self.speedup * scale, margin, self.length)
        return intervals.explained_by_drafts(interval, self.ours.drafted, self.ours.accepted)

    def differs_from(self, other: "Sample", growth: float = 1.0) -> bool:
        """A paired test on the ratio of the two speed-ups, so what makes a prompt easy for both cancels."""
        if self._jackknife is None or other._jackknife is None or not (self.ours.drafted or other.ours.drafted):
            return False
        ours, theirs = (counts.tallies(sample._units)[1].passes for sample in (self, other))
        # As in McNemar's test: each pass that one needed and the other did not is an event that chance could turn.
        least = math.sqrt(abs(ours - theirs) @ self._repeats) / max(ours.sum(), theirs.sum())
        tail = FALSE_CLAIM / 2 / max(math.comb(self._tried, 2), 1)
        margin = (self._jackknife - other._jackknife).margin(tail, least, growth)
        floor = intervals.TIMING if self.raced == other.raced else max(self._floor, other._floor)
        return abs(math.log(self.speedup / other.speedup)) > max(margin, floor)

    def more_prompts(self, settled: Callable[[float], bool]) -> int | None:
        """How many more like these should do, if the estimates hold. `settled` is asked of each growth in turn.

        None if a hundred times as many would not.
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
        """What no number of prompts narrows. A pass with no draft is a plain one, and needs no predicting."""
        if self.raced:
            return intervals.TIMING
        return max(intervals.PREDICTION * self.ours.drafting_passes / self.ours.passes, intervals.TIMING) * self._timed

    def _margin(self, growth: float) -> float:
        assert self._jackknife
        _, units = counts.tallies(self._units)
        # Whether a draft token is accepted is partly luck, and each rejection costs at least half a pass.
        misses = units.accepted * units.rejected / np.maximum(units.accepted + units.rejected, 1)
        least = math.sqrt(misses @ self._repeats) / 2 / self.ours.passes
        tail = FALSE_CLAIM / (self._tried + 1)  # a lone drafter has two tails
        return max(self._jackknife.margin(tail, least, growth), self._floor)
