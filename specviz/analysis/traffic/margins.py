"""Log-scale margins of error for a ratio of two sums.

Requests in one round are correlated through batching and machine load, and requests for one prompt through its text. So
the margin comes from a two-way cluster jackknife, over rounds and over prompts.
"""

import math

import numpy as np

from specviz.analysis.intervals import Jackknife, student, summed_by

RISK = 0.05  # the chance that a verdict makes any false claim (the family-wise error rate)
RESOLUTION = 0.01  # the smallest margin: the client's timing is no more accurate, however steady the rounds are


def by_rounds(parts: np.ndarray) -> float | None:
    """The margin of a 95% interval. `parts` is [rounds, 2]: each round's numerator and denominator."""
    variance, freedom = _jackknife(parts, np.arange(len(parts)))
    return _margin(variance, freedom, RISK) if freedom else None


def by_rounds_and_prompts(parts: np.ndarray, rounds: np.ndarray, prompts: np.ndarray, claims: int) -> float | None:
    """The margin for one of `claims` intervals (Bonferroni). `parts` is [requests, 2]; other arrays are [requests]."""
    risk, each = RISK / claims, [_jackknife(parts, groups) for groups in (rounds, prompts)]
    if not all(freedom for _, freedom in each):
        return None
    margins = [_margin(variance, freedom, risk) for variance, freedom in each]
    summed = sum(variance for variance, _ in each)
    counted_twice, _ = _jackknife(parts, prompts * (rounds.max() + 1) + rounds)
    if min(variance for variance, _ in each) > counted_twice * (1 + 1e-9):  # both clusterings add variance
        satterthwaite = 1 / sum((variance / summed) ** 2 / freedom for variance, freedom in each)
        # Satterthwaite's t is approximate, so the risk is halved: without that, 6% of simulated verdicts are false.
        margins.append(_margin(summed - counted_twice, satterthwaite, risk / 2))
    return max(margins)


def _jackknife(parts: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """The variance of the ratio's logarithm, and its degrees of freedom."""
    units = summed_by(groups, parts)
    if len(units) < 2:
        return 0.0, 0
    return Jackknife.of(units, lambda sums: np.divide(*np.maximum(sums, 1e-12).T)).variance, len(units) - 1


def _margin(variance: float, freedom: float, risk: float) -> float:
    return max(student(freedom, risk / 2) * math.sqrt(variance), RESOLUTION)
