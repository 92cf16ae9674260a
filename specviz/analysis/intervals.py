"""Confidence intervals for a speed-up, and the outcome that one shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from specviz.settings import MAX_DRAFT_LENGTH, DraftLength

Outcome = Literal["faster", "slower", "same", "unknown"]

USEFUL = 1.05  # a smaller ratio, either way, is not worth acting on
TIMING = 0.01  # two lanes that do the same work differ by this much, however steadily they run
WIDEST = 20.0  # a logarithmic margin, past which the exponential could overflow
PREDICTION = 0.1  # predicted times aim to be this close to raced ones, and no number of prompts narrows that


def student(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit  # slow to import, and starting up does not need it

    return float(-stdtrit(freedom, tail))


def time_interval(speedup: float, margin: float, draft_length: DraftLength = "auto") -> list[float]:
    """`margin` is a share of the speculative lane's time, since times are what add up over steps and prompts.

    No pass gains more tokens than its draft has, plus one, so no interval reaches past that.
    """
    fastest = 1 + (MAX_DRAFT_LENGTH if draft_length == "auto" else draft_length)
    return [speedup / (1 + margin), max(speedup, speedup / max(1 - margin, speedup / fastest))]


def log_interval(value: float, margin: float) -> list[float]:
    """For a margin on a logarithmic scale."""
    factor = math.exp(min(margin, WIDEST))
    return [value / factor, value * factor]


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


def summed_by(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """`parts` [n, ...] added up for each distinct value of `groups` [n]."""
    names, places = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), *parts.shape[1:]))
    np.add.at(sums, places, parts)
    return sums


@dataclass(frozen=True)
class Jackknife:
    """A pooled figure with each of two or more independent units left out in turn."""

    without_each: np.ndarray  # [units], as logarithms
    weights: np.ndarray  # [units]

    @classmethod
    def of(
        cls, units: np.ndarray, figure: Callable[[np.ndarray], Any], weights: np.ndarray | None = None
    ) -> "Jackknife":
        """`units` add up along their first axis, and `figure` gives a positive number for each of several such sums."""
        nothing = np.zeros_like(units[:1])
        # The sum of the others, without the subtraction that would lose a small unit beside a vast one.
        before, after = units.cumsum(0)[:-1], units[::-1].cumsum(0)[-2::-1]
        others = np.concatenate([nothing, before]) + np.concatenate([after, nothing])
        return cls(np.log(figure(others)), np.ones(len(units)) if weights is None else weights)

    @property
    def variance(self) -> float:
        return float((len(self.without_each) - 1) * self.without_each.var())

    def margin(self, tail: float, least_error: float = 0.0, growth: float = 1.0) -> float:
        """`least_error` is a standard error known from elsewhere: a few units may agree by luck.

        With `growth`, it is the margin to expect from that many times as many units like these.
        """
        error = math.sqrt(self.variance)
        units = self.weights.sum() ** 2 / (self.weights**2).sum()  # Kish's: a heavy unit leaves fewer that count
        by_spread = student(max(growth * units - 1, 1), tail) * error
        return max(by_spread, student(math.inf, tail) * least_error) / math.sqrt(growth)

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        return Jackknife(self.without_each - other.without_each, self.weights)
