"""TPOT, capacity, cost and the best server, on measurements that are made up so that the right ones are known."""

import csv
import io

import pytest

from specviz.analysis.traffic.report import as_csv, by_prompt_length, report
from specviz.record.traffic import Call, Load, Round, Served, Targets, Traffic, Wave

USERS = (1, 2, 4)
NOISE = (0.99, 1.0, 1.01, 1.0)


def measured(paces, prefix_cache=False, **targets):
    """`paces` is each server's TPOT in ms, by users. A request is 101 tokens, after a first that takes 0.1 s a user."""

    def wave(place, users, milliseconds, noise):
        first = 0.1 * users
        seconds = first + milliseconds / 10 * noise**place
        calls = [Call(seconds, first, 101, 400, prompt_tokens=50) for _ in range(5)]
        return Wave(calls, 5 * seconds / users, 0.0, 40 * bool(place), 10 * bool(place))

    rounds = [
        Round(users, [wave(n, users, pace[at], noise) for n, pace in enumerate(paces.values())], list(range(5)))
        for at, users in enumerate(USERS)
        for noise in NOISE
    ]
    servers = [Served(name, "vLLM", "big", bool(place)) for place, name in enumerate(paces)]
    load = Load(list(USERS), len(NOISE), prefix_cache=prefix_cache)
    return Traffic(load, servers, 5, "", "", "", "", rounds, finished=True, targets=Targets(**targets))


PAIR = {"plain": (20, 30, 40), "fast": (10, 15, 24)}


def calls(traffic, place, users=USERS):
    return [call for held in traffic.rounds if held.users in users for call in held.waves[place].calls]


@pytest.mark.parametrize(
    ("limits", "capacity"),
    [
        ({}, None),
        ({"max_tpot": 25}, {"plain": 1, "fast": 4}),
        ({"max_tpot": 25, "max_ttft": 250}, {"plain": 1, "fast": 2}),
        ({"max_tpot": 12}, {"plain": 0, "fast": 1}),
        ({"max_ttft": 50}, {"plain": 0, "fast": 0}),
    ],
)
def test_capacity_is_the_most_users_within_both_limits(limits, capacity):
    figures = report(measured(PAIR, **limits))
    assert figures["capacity"] == capacity and bool(figures["findings"]) == bool(limits)
    assert [row["tpot_seconds"] for row in figures["rows"]] == pytest.approx([0.02, 0.01, 0.03, 0.015, 0.04, 0.024])


@pytest.mark.parametrize(("misses", "users"), [(1, 4), (2, 2)])
@pytest.mark.parametrize("miss", [{"error": "broke"}, {"seconds": 9.0}])
def test_one_request_in_twenty_may_miss_and_a_failed_one_does(miss, misses, users):
    traffic = measured(PAIR, max_tpot=25)
    for call in calls(traffic, 1, [4])[:misses]:
        vars(call).update(miss)
    figures = report(traffic)
    assert (figures["rows"][-1]["goodput"], figures["capacity"]["fast"]) == (1 - misses / 20, users)


def test_the_cost_is_that_of_each_server_at_its_capacity():
    figures = report(measured(PAIR, max_tpot=25, cost_per_hour=3.6))
    assert figures["cost_per_million_tokens"] == pytest.approx({"plain": 2100 / 101, "fast": 700 / 101})
    assert figures["verdict"].endswith(
        "within a TPOT of 25 ms: plain carries 1 user; fast carries 4 users (the most tried). "
        "At 3.6 an hour, a million output tokens cost 20.79 on plain at 1 user; 6.93 on fast at 4 users."
    )
    assert [line["capacity"] for line in csv.DictReader(io.StringIO(as_csv(figures)))] == ["1", "4"] * 3


def test_a_server_that_counts_no_tokens_is_given_no_capacity_by_tpot():
    traffic = measured(PAIR, max_tpot=25)
    for call in calls(traffic, 1):
        call.tokens = None
    assert report(traffic)["capacity"] == {"plain": 1, "fast": None}


def test_the_best_at_each_load_is_named_with_any_that_cannot_be_told_from_it():
    figures = report(measured({"plain": (20, 30, 40), "eagle": (10, 20, 50), "ngram": (15, 20.05, 45)}))
    assert [(best["server"], best["tied_with"]) for best in figures["best"]] == [
        ("eagle", []),
        ("eagle", ["ngram"]),
        ("plain", []),
    ]
    assert "at 2 users, ngram and eagle are as fast as each other; at 4 users, plain." in figures["verdict"]


def test_the_gain_is_broken_down_by_prompt_length():
    traffic = measured(PAIR)
    for call in calls(traffic, 0)[::5] + calls(traffic, 1)[::5]:
        call.prompt_tokens, call.seconds, call.first_token_seconds = (
            3000,
            call.seconds + 8.9,
            call.first_token_seconds + 8.9,
        )
    assert by_prompt_length(report(traffic))[1][:2] == [
        ["1", "fast", "50 to 50", "16", "1.91×"],
        ["1", "fast", "3,000 to 3,000", "4", "1.10×"],
    ]


@pytest.mark.parametrize(("hits", "cause"), [(36, None), (49, "read 70% and 98% of the prompts from cache")])
def test_with_the_prefix_cache_on_the_servers_must_have_hit_it_alike(hits, cause):
    traffic = measured(PAIR, prefix_cache=True)
    for place, cached in enumerate((35, hits)):
        for call in calls(traffic, place):
            call.cached_tokens = cached
    figures = report(traffic)
    assert figures["rows"][1]["not_judged"] == (cause and f"the servers {cause}") and not figures["caveats"]


@pytest.mark.parametrize("each_request_tells", [True, False])
@pytest.mark.parametrize("prompts", [[0, 1, 2, 3, 4], [0, 0, 0, 0, 1]])
@pytest.mark.parametrize(("again", "judged"), [(45, True), (80, False)])
def test_a_drafter_that_copies_its_own_earlier_answers_gets_no_verdict(again, judged, prompts, each_request_tells):
    traffic, seen = measured(PAIR), set()
    for held in traffic.rounds:
        wave, held.prompts = held.waves[1], prompts
        wave.drafted, wave.accepted = 500, 0
        for prompt, call in zip(prompts, wave.calls, strict=True):
            accepted = again if prompt in seen else 40
            call.accepted = accepted if each_request_tells else None
            wave.accepted += accepted
            seen.add(prompt)
    verdict = report(traffic)["verdict"]
    assert ("pays" in verdict, "remembers earlier answers" in verdict) == (judged, not judged)


def test_the_plain_server_is_not_the_best_merely_because_no_other_is_sure():
    traffic = measured({"plain": (20,) * 3, "eagle": (15,) * 3, "ngram": (11,) * 3})
    for held, factor in zip(traffic.rounds, (0.6, 1.4, 0.7, 1.3) * 3, strict=True):
        for call in held.waves[1].calls + held.waves[2].calls:
            call.seconds *= factor
    figures = report(traffic)
    assert figures["best"][0] == {"users": 1, "server": "plain", "tied_with": ["eagle", "ngram"], "outcome": "unknown"}
    assert figures["verdict"].endswith("at 1, 2 and 4 users, eagle, ngram and plain cannot be told apart yet.")


@pytest.mark.parametrize(("number", "limit", "capacity"), [(5, 25, None), (1, 25, None), (1, 30, 4)])
def test_an_answer_that_came_all_at_once_has_no_tpot_and_meets_a_limit_only_by_its_whole_time(number, limit, capacity):
    traffic = measured(PAIR, max_tpot=limit)
    for call in (call for held in traffic.rounds for call in held.waves[1].calls[:number]):
        call.first_token_seconds = call.seconds - 0.0002
    figures = report(traffic)
    assert figures["capacity"]["fast"] == capacity
    assert figures["rows"][1]["tpot_seconds"] == (None if number == 5 else pytest.approx(0.01))
