"""Confidence intervals for a speed-up, and the outcome that one shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from specviz.settings import MAX_DRAFT_LENGTH, DraftLength

Outcome = Literal["faster", "slower", "same", "unknown"]

USEFUL = 1.05  # a smaller ratio, either way, is not worth acting on
TIMING = 0.01  # the smallest relative margin: two lanes that do identical work differ by this much
WIDEST = 20.0  # caps a log-scale margin, so that exp() cannot overflow
PREDICTION = 0.1  # the relative error allowed for in predicted times. More prompts do not reduce it


@lru_cache(256)
def student(freedom: float, tail: float) -> float:
    """The value that Student's t exceeds with probability `tail`, for one degree of freedom or more.

    Integrated here, because a race's summary must work where only the engine's libraries are installed, without SciPy.
    """
    freedom = min(freedom, 1e8)  # by then it is the normal distribution
    # With t = sqrt(freedom) * tan(angle), the density is proportional to cos(angle) ** (freedom - 1).
    edges = min(math.pi / 2, 10 / math.sqrt(freedom)) * (1 - np.linspace(0, 1, 4001) ** 3)  # finest in the far tail
    beyond = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1) * -np.diff(edges)))
    return math.sqrt(freedom) * math.tan(np.interp(2 * tail * beyond[-1], beyond, edges))


def time_interval(speedup: float, margin: float, draft_length: DraftLength = "auto") -> list[float]:
    """The speed-up's [low, high], where `margin` is the relative error of the speculative lane's time.

    The upper bound is capped at the draft length plus one, which is the most tokens that a pass can produce.
    """
    fastest = 1 + (MAX_DRAFT_LENGTH if draft_length == "auto" else draft_length)
    return [speedup / (1 + margin), max(speedup, speedup / max(1 - margin, speedup / fastest))]


def log_interval(value: float, margin: float) -> list[float]:
    """[low, high] around `value`, where `margin` is the half-width on a natural-log scale."""
    factor = math.exp(min(margin, WIDEST))
    return [value / factor, value * factor]


def explained_by_drafts(interval: list[float], drafted: float, accepted: float) -> list[float]:
    """Widens the interval to include 1 if it claims a gain with nothing accepted, or a loss with nothing drafted."""
    low, high = interval
    return [low if accepted else min(low, 1), high if drafted else max(high, 1)]


def rules_out_a_gain(interval: list[float] | None) -> bool:
    return interval is not None and interval[1] <= USEFUL


def outcome(interval: list[float] | None) -> Outcome:
    """Classifies a speed-up's interval. Every verdict uses this, and too little evidence gives "unknown"."""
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
    """Leave-one-out estimates of a pooled statistic, over two or more independent units."""

    without_each: np.ndarray  # [units], as logarithms
    weights: np.ndarray  # [units]

    @classmethod
    def of(
        cls, units: np.ndarray, figure: Callable[[np.ndarray], Any], weights: np.ndarray | None = None
    ) -> "Jackknife":
        """Leaves out each row of `units` [n, ...] in turn. `figure` maps the other rows' sums to n positive numbers."""
        nothing = np.zeros_like(units[:1])
        # Prefix plus suffix sums, since total - unit would lose precision when one unit dominates.
        before, after = units.cumsum(0)[:-1], units[::-1].cumsum(0)[-2::-1]
        others = np.concatenate([nothing, before]) + np.concatenate([after, nothing])
        return cls(np.log(figure(others)), np.ones(len(units)) if weights is None else weights)

    @property
    def variance(self) -> float:
        return float((len(self.without_each) - 1) * self.without_each.var())

    def margin(self, tail: float, least_error: float = 0.0, growth: float = 1.0) -> float:
        """The interval's half-width on a log scale.

        `least_error` is a lower bound on the standard error, since a few units may agree by chance. With `growth`, this
        is the margin to expect from that many times as many similar units.
        """
        error = math.sqrt(self.variance)
        units = self.weights.sum() ** 2 / (self.weights**2).sum()  # Kish's effective sample size
        by_spread = student(max(growth * units - 1, 1), tail) * error
        return max(by_spread, student(math.inf, tail) * least_error) / math.sqrt(growth)

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        return Jackknife(self.without_each - other.without_each, self.weights)
