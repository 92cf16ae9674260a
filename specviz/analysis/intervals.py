"""How far chance could have moved a speed-up. A margin is a share of the speculative lane's time."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from specviz.settings import MAX_DRAFT_LENGTH, DraftLength

Outcome = Literal["faster", "slower", "same", "unknown"]

USEFUL = 1.05  # a smaller ratio, either way, is not worth acting on
TIMING = 0.01  # two lanes that do the same work differ by this much, however steadily they run
PREDICTION = 0.1  # predicted times aim to be this close to raced ones, and no number of prompts narrows that


def student(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit  # slow to import, and starting up does not need it

    return float(-stdtrit(freedom, tail))


def around(speedup: float, margin: float, draft_length: DraftLength = "auto") -> list[float]:
    """Times are what add up over steps and prompts, so the margin is even in time, and not in speed.

    No pass gains more tokens than its draft has, plus one, so no interval reaches past that.
    """
    fastest = 1 + (MAX_DRAFT_LENGTH if draft_length == "auto" else draft_length)
    return [speedup / (1 + margin), max(speedup, speedup / max(1 - margin, speedup / fastest))]


def explained_by_drafts(interval: list[float], drafted: float, accepted: float) -> list[float]:
    """Whatever the clocks say, there is no gain with no draft token accepted, and no loss with none drafted."""
    low, high = interval
    return [low if accepted else min(low, 1), high if drafted else max(high, 1)]


def rules_out_a_gain(interval: list[float] | None) -> bool:
    return interval is not None and interval[1] <= USEFUL


def outcome(interval: list[float] | None) -> Outcome:
    """What an interval for a speed-up shows. Every verdict comes from here, and too little evidence is "unknown"."""
    if interval is None:
        return "unknown"
    low, high = interval
    if low >= 1 / USEFUL and high <= USEFUL:
        return "same"
    return "faster" if low > 1 else "slower" if high < 1 else "unknown"


@dataclass(frozen=True)
class Jackknife:
    """A pooled figure with each of two or more independent units left out in turn."""

    without_each: np.ndarray  # [units], as logarithms
    weights: np.ndarray  # [units]

    def margin(self, tail: float, least_error: float = 0.0, growth: float = 1.0) -> float:
        """`least_error` is a standard error known from elsewhere: a few units may agree by luck.

        With `growth`, it is the margin to expect from that many times as many units like these.
        """
        error = math.sqrt((len(self.without_each) - 1) * self.without_each.var())
        units = self.weights.sum() ** 2 / (self.weights**2).sum()  # Kish's: a heavy unit leaves fewer that count
        by_spread = student(max(growth * units - 1, 1), tail) * error
        return max(by_spread, student(math.inf, tail) * least_error) / math.sqrt(growth)

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        return Jackknife(self.without_each - other.without_each, self.weights)
