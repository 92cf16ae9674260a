"""One drafter at one length on some prompts, taken as a sample of all prompts like them."""

import bisect
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from specviz.analysis import intervals
from specviz.analysis.comparison import counts
from specviz.analysis.comparison.counts import Counts
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.intervals import Jackknife
from specviz.settings import DraftLength

# The chance of a false claim, which a comparison's drafters or pairs share. The rest of 5% allows for picking a length,
# and for times being skewed: tests/analysis/test_chance.py holds the outcome to 5%.
FALSE_CLAIM = 0.035
GROWTHS = 1.15 ** np.arange(1, 34)  # of the number of prompts, up to a hundredfold


class Sample:
    def __init__(
        self, evidence: Evidence, each_prompt: np.ndarray, prompts: list[int], length: DraftLength, raced: bool
    ) -> None:
        """`each_prompt` is [prompts, fields] of counts. A busy race has estimated times, and counts as predicted."""
        self.each_prompt, self.length, self.sums = each_prompt, length, counts.pooled(each_prompt)
        self.raced, self.speedup = raced and not evidence.comparison.busy, float(counts.speedup(self.sums))
        self._tried, self._timed = max(evidence.tried, 1), not evidence.comparison.served
        units = evidence.distinct(prompts)
        self._repeats = np.bincount(units)
        self._units = np.zeros((len(self._repeats), each_prompt.shape[1]))  # a prompt's repeats are one unit
        np.add.at(self._units, units, each_prompt)

    def interval(
        self, scale: float = 1.0, no_surer_than: "Sample | None" = None, growth: float = 1.0
    ) -> list[float] | None:
        """It is widened for the number of drafters tried, so that it holds for whichever looks best."""
        if self._jackknife is None:
            return None
        margin = max(sample._margin(growth) for sample in (self, no_surer_than or self))
        interval = intervals.around(self.speedup * scale, margin, self.length)
        return intervals.explained_by_drafts(interval, self.sums.drafted, self.sums.accepted)

    def differs_from(self, other: "Sample", growth: float = 1.0) -> bool:
        """A paired test on the ratio of the two speed-ups, so what makes a prompt easy for both cancels."""
        if self._jackknife is None or other._jackknife is None or not (self.sums.drafted or other.sums.drafted):
            return False
        ours, theirs = Counts(*self._units.T).passes, Counts(*other._units.T).passes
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
        timed, none = self._units[:, : counts.TIMED], np.zeros((1, counts.TIMED))
        # The sum of the others, without the subtraction that loses a small unit beside a vast one.
        others = np.vstack([none, timed.cumsum(0)[:-1]]) + np.vstack([timed[::-1].cumsum(0)[-2::-1], none])
        return Jackknife(np.log(counts.speedup(others)), Counts(*self._units.T).plain_seconds)

    @property
    def _floor(self) -> float:
        """What no number of prompts narrows. A pass with no draft is a plain one, and needs no predicting."""
        if self.raced:
            return intervals.TIMING
        return max(intervals.PREDICTION * self.sums.drafting_passes / self.sums.passes, intervals.TIMING) * self._timed

    def _margin(self, growth: float) -> float:
        assert self._jackknife
        units = Counts(*self._units.T)
        # Whether a draft token is accepted is partly luck, and each rejection costs at least half a pass.
        misses = units.accepted * units.rejected / np.maximum(units.accepted + units.rejected, 1)
        least = math.sqrt(misses @ self._repeats) / 2 / self.sums.passes
        tail = FALSE_CLAIM / (self._tried + 1)  # a lone drafter has two tails
        return max(self._jackknife.margin(tail, least, growth), self._floor)
