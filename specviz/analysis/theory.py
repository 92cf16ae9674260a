"""The formulas of Leviathan, Kalman and Matias (2023, arXiv 2211.17192), and prediction from measured costs.

Costs are relative to a one-token pass of the target.
"""

from collections.abc import Sequence
from itertools import accumulate

from specviz.record.run import PassCost
from specviz.settings import MAX_DRAFT_LENGTH


def tokens_per_pass(alpha: float, draft_length: int) -> float:
    """(1 - alpha^(k+1)) / (1 - alpha), as the sum that also holds at alpha = 1."""
    return sum(alpha**position for position in range(draft_length + 1))


def speedup(alpha: float, draft_length: int, draft_cost: float, pass_cost: float = 1.0, drafting: float = 1.0) -> float:
    """The paper's speed-up, with two terms that it takes to be 1.

    `pass_cost` is that of a pass over the draft, and `drafting` the share of steps that have a draft at all.
    """
    tokens = drafting * tokens_per_pass(alpha, draft_length) + 1 - drafting
    return tokens / (drafting * (draft_length * draft_cost + pass_cost) + 1 - drafting)


def relative_pass_costs(costs: Sequence[PassCost], widest: int) -> list[float]:
    """Item k is the cost of checking k guesses: linear between measured widths, and in proportion past them.

    None is below the one before it, so none beats free checking.
    """
    points = sorted({cost.width: cost.seconds for cost in costs if cost.users == 1}.items())
    if not points:
        return [1.0] * widest

    def seconds(width: int) -> float:
        below = max((point for point in points if point[0] <= width), default=points[0])
        above = min((point for point in points if point[0] > width), default=None)
        if above is None or above == below:
            return below[1] * max(1, width / below[0])
        return below[1] + (above[1] - below[1]) * (width - below[0]) / (above[0] - below[0])

    return list(accumulate((seconds(width) / seconds(1) for width in range(1, widest + 1)), max))


def rising(costs: Sequence[PassCost]) -> list[PassCost]:
    """For each number of users, the nearest curve that never falls: a wider pass does all that a narrower one does."""
    from scipy.optimize import isotonic_regression  # slow to import, and the engine runs without it

    curves: dict[int, dict[int, float]] = {}
    for cost in sorted(costs, key=lambda cost: (cost.users, cost.width)):
        curves.setdefault(cost.users, {})[cost.width] = cost.seconds
    return [
        PassCost(users, width, seconds)
        for users, curve in curves.items()
        for width, seconds in zip(curve, isotonic_regression(list(curve.values())).x.tolist(), strict=True)
    ]


def checking_costs(costs: Sequence[PassCost]) -> list[float]:
    """Item k is the cost of checking k guesses for one user, in plain passes."""
    return relative_pass_costs(rising(costs), MAX_DRAFT_LENGTH + 1)
