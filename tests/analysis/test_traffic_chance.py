"""Seeded simulations of whole measurements: how often the verdict is false, and how often a true gain is found."""

import numpy as np
import pytest
from scipy.stats import binomtest

from specviz.analysis.traffic import rows as analysis
from specviz.analysis.traffic.advice import decisions
from specviz.analysis.traffic.capacity import best_by_load
from specviz.record.traffic import Call, Load, Round, Served, Traffic, Wave
from specviz.traffic.workload import spread


def simulated(dice, load, servers=1, gain=1.0, by_round=0.02, by_call=0.02, by_prompt=0.0, listed=24, lead=1.0):
    """Each noise is the spread of a logarithm. Over all the prompts that there could be, the speed-up is `gain`.

    The first token has the same noise, and comes `lead` times as soon on the speculating servers.
    """
    mix, rounds = np.array(spread(listed, load.mix_size(), load.rounds)), []
    paces = np.exp(dice.normal(-(by_prompt**2) / 2, by_prompt, (servers + 1, listed))) / gain
    paces[0] = 1
    for users in load.users:
        size = load.round_size(users)
        for number in range(load.rounds):
            prompts = mix[(number * size + np.arange(size)) % len(mix)]
            noise = dice.normal(0, by_round, (servers + 1, 1)) + dice.normal(0, by_call, (servers + 1, size))
            firsts = 0.3 * np.exp(noise) / np.array([[1.0], *[[lead]] * servers])
            waves = [
                Wave([Call(*each, 64) for each in zip(times, first, strict=True)], sum(times) / users, 0, 9 * bool(at))
                for at, (times, first) in enumerate(
                    zip((3 * paces[:, prompts] * np.exp(noise)).tolist(), firsts.tolist(), strict=True)
                )
            ]
            rounds.append(Round(users, waves, prompts.tolist()))
    named = [Served(str(place)) for place in range(servers + 1)]
    return Traffic(load, named, listed, "", "", "", "", rounds, finished=True)


def measurements(trials, load, **truth):
    dice = np.random.default_rng(0)
    for _ in range(trials):
        traffic = simulated(dice, load, **truth)
        yield traffic, [analysis.row(level) for level in analysis.levels(traffic) if level.place]


def verdicts(trials, load, **truth):
    return (decisions(*each) for each in measurements(trials, load, **truth))


@pytest.mark.parametrize(
    ("load", "truth"),
    [
        (Load(), {}),
        (Load([1, 2, 4]), {"servers": 4}),
        (Load([1, 2, 4]), {"by_round": 0.0, "by_call": 0.2}),
        (Load([1, 8]), {"by_prompt": 0.2}),
        (Load([1, 8]), {"by_prompt": 0.2, "listed": 3}),
        (Load([1, 2], rounds=12), {"by_prompt": 0.05, "by_round": 0.04, "listed": 12}),
        (Load([1, 2], rounds=2), {"by_round": 0.1}),
    ],
)
def test_equal_servers_are_told_apart_in_at_most_one_verdict_in_twenty(load, truth):
    said = [" ".join(one.headline for one in each) for each in verdicts(300, load, **truth)]
    assert np.mean([" pays " in verdict for verdict in said]) <= 0.05
    # With false losses too the rate is designed to reach 5%, so a sample of trials falls on either side of that.
    either_way = sum(" pay" in verdict for verdict in said)
    assert binomtest(either_way, len(said), 0.05, "greater").pvalue > 0.05


@pytest.mark.parametrize(("truth", "least"), [({}, 0.95), ({"servers": 4}, 0.95), ({"by_prompt": 0.15}, 0.9)])
def test_a_true_gain_of_a_fifth_is_found_at_the_default_sizes(truth, least):
    found = [one.headline for each in verdicts(40, Load(), gain=1.2, **truth) for one in each]
    assert np.mean([" pays " in headline for headline in found]) >= least


@pytest.mark.parametrize(
    ("gain", "noise", "least", "most"),
    [(1.0, 0.01, 0.9, 1), (1.051, 0.01, 0, 0.05), (0.95, 0.01, 0, 0.05), (1, 0.2, 0, 0)],
)
def test_no_difference_is_said_only_of_servers_that_are_shown_to_be_equal(gain, noise, least, most):
    said = [one.headline for (one,) in verdicts(100, Load([1, 2], rounds=8), gain=gain, by_round=noise)]
    assert least <= np.mean(["no difference" in headline for headline in said]) <= most


def test_of_equal_servers_one_is_named_the_best_in_at_most_one_verdict_in_twenty():
    bests = [best_by_load(*each) for each in measurements(100, Load([1, 2]), servers=2, gain=1.5, by_round=0.05)]
    assert np.mean([any(not best.tied_with for best in each) for each in bests]) <= 0.05


@pytest.mark.parametrize("users", [[1, 4], [4, 8]])
@pytest.mark.parametrize(
    ("lead", "noise", "least", "most"), [(1, 0.02, 0, 0.01), (1, 0.15, 0, 0.05), (1.3, 0.03, 0.95, 1)]
)
def test_a_quicker_first_token_is_found_and_is_seldom_imagined(users, lead, noise, least, most):
    said = [one.detail for (one,) in verdicts(100, Load(users), gain=1.5, lead=lead, by_round=noise)]
    assert least <= np.mean(["quicker to the first token" in detail for detail in said]) <= most
