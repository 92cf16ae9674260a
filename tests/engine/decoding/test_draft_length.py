"""`auto`, against count-up costs: drafting a token costs a tenth of a pass, and verifying one a fiftieth."""

import random
import statistics

import pytest
import tiny

from specviz.analysis import theory
from specviz.engine.decoding.draft_length import LONGEST_DRAFT, AutoLength, Costs, MeasuredCosts
from specviz.record.run import PassCost, Step, Token

DRAFT_COST, PASS_COSTS = 0.1, [1 + 0.02 * length for length in range(LONGEST_DRAFT + 1)]


def simulate(auto_length, alpha, steps):
    """Tokens for each unit of cost, and the lengths chosen."""
    rolls, tokens, cost, lengths = random.Random(0), 0, 0, []
    for _ in range(steps):
        length = auto_length.limit()
        accepted = next((position for position in range(length) if rolls.random() >= alpha), length)
        auto_length.learn(
            Step([Token(0, "", "accepted")] * accepted + [Token(0, "", "rejected")] * (accepted < length), 0, 1)
        )
        tokens, cost = tokens + accepted + 1, cost + length * DRAFT_COST + PASS_COSTS[length]
        lengths.append(length)
    return tokens / cost, lengths


@pytest.mark.parametrize("alpha", [0.5, 0.75, 0.95])
def test_it_comes_close_to_the_best_fixed_length(alpha):
    best = max(theory.speedup(alpha, length, DRAFT_COST, cost) for length, cost in enumerate(PASS_COSTS))
    assert simulate(AutoLength(Costs(DRAFT_COST, PASS_COSTS), False), alpha, 3000)[0] > 0.95 * best


def test_it_gives_up_on_a_useless_draft_keeps_probing_and_comes_back():
    auto_length = AutoLength(Costs(DRAFT_COST, PASS_COSTS), False)
    speedup, lengths = simulate(auto_length, 0, 300)
    assert speedup > 0.97
    assert 0 < sum(lengths[100:]) < 6
    assert simulate(auto_length, 1, 200)[1][-1] == LONGEST_DRAFT


def test_it_drafts_further_while_the_draft_is_confident():
    def drafted(confidence):
        auto_length = AutoLength(Costs(DRAFT_COST, PASS_COSTS), True)
        return next(count for count in range(1, auto_length.limit() + 1) if not auto_length.should_continue(confidence))

    assert drafted(0.1) < drafted(0.5) < drafted(0.99)


JUMPING = [1, 1, 1, 1, 1, 1, 2.2, 2.2, 2.2, 2.2, 2.2]


def lengths_chosen(costs, true_passes, pace=lambda step: 1.0):
    """By a draft that is nearly always right, on a machine whose real costs are `true_passes`."""
    auto_length, rolls, lengths = AutoLength(costs, False), random.Random(0), []
    for step in range(120):
        length, seconds = auto_length.limit(), 0.1 * pace(step)
        accepted = next((position for position in range(length) if rolls.random() >= 0.88), length)
        outcomes = (["accepted"] * accepted + ["rejected"] + ["discarded"] * length)[:length]
        tokens = [Token(0, "", outcome) for outcome in outcomes]
        auto_length.learn(Step(tokens, 0.05 * length * seconds, true_passes[length] * seconds * (1 if step else 50)))
        lengths.append(length)
    return lengths


def test_it_stops_short_of_a_jump_in_cost_that_it_was_told_of():
    assert statistics.mode(lengths_chosen(MeasuredCosts(0.05, JUMPING, 0.1), JUMPING)) == 5


def test_it_learns_a_jump_that_it_was_not_told_of():
    flat = [1.0] * len(JUMPING)
    assert statistics.median(lengths_chosen(Costs(0.05, flat), JUMPING)[60:]) > 5
    assert statistics.mode(lengths_chosen(MeasuredCosts(0.05, flat, 0.1), JUMPING)[60:]) == 5


def test_a_machine_that_slows_down_is_not_taken_for_dearer_widths():
    lengths = lengths_chosen(MeasuredCosts(0.05, JUMPING, 0.1), JUMPING, pace=lambda step: 1 if step < 30 else 2)
    assert statistics.mode(lengths[60:]) == 5


def test_it_looks_past_one_dear_width_while_the_draft_is_confident():
    auto_length = AutoLength(Costs(0.01, [1, 1, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5]), True)
    assert auto_length.limit() and auto_length.should_continue(0.99) and auto_length.should_continue(0.99)


def test_every_width_that_a_draft_can_have_is_timed():
    assert [cost.width for cost in tiny.model(tiny.folder()).pass_costs][: LONGEST_DRAFT + 1] == list(range(1, 12))


@pytest.mark.parametrize(
    ("alpha", "length", "expected"),
    [(0.6, 2, 1.96), (0.7, 3, 2.53), (0.8, 2, 2.44), (0.8, 5, 3.69), (0.9, 2, 2.71), (0.9, 10, 6.86)],
)
def test_the_formula_gives_the_papers_table(alpha, length, expected):
    assert theory.speedup(alpha, length, draft_cost=0) == pytest.approx(expected, abs=0.005)


def test_pass_costs_are_interpolated_and_ignore_batches():
    costs = [PassCost(1, 1, 0.1), PassCost(1, 3, 0.2), PassCost(8, 2, 5.0)]
    assert theory.relative_pass_costs(costs, 6) == pytest.approx([1, 1.5, 2, 8 / 3, 10 / 3, 4])
