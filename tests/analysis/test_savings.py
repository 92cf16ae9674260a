from dataclasses import replace

import pytest

from specviz.analysis import savings, theory
from specviz.analysis.savings import Drafting, gains_by_users
from specviz.record.run import Lane, PassCost, Run, Setup, Step, Token
from specviz.record.settings import SavedSettings
from specviz.recordings import recorded
from specviz.ui.views.run import run_view

DRAFTING = Drafting(tokens=3, drafted=3, cost=0.5)
# Flat to four tokens, and then 0.025 s for each further one.
CPU = [PassCost(1, width, 0.025 * max(width, 4)) for width in range(1, 14)]


def raced(plain_tokens=12, passes=4, seconds=0.15):
    """Each plain token takes 0.1 s, and each speculative pass gives three tokens from three guesses."""
    outcomes = ("accepted", "accepted", "rejected", "correction")
    step = Step([Token(1, "a", outcome) for outcome in outcomes], 0.05, seconds - 0.05)
    plain = Lane([Step([Token(1, "a", "plain")], 0, 0.1)] * plain_tokens, "end_of_text")
    setup = Setup("a CPU", "none", "", "", "", "", "", CPU)
    return Run(SavedSettings("Hi", "big", "small"), setup, 5, plain, Lane([step] * passes, "end_of_text"))


def test_the_sentence_gives_the_wait_the_memory_and_the_users():
    found = savings.savings(10, 2, 140_000_000, gains_by_users(CPU, DRAFTING))
    assert found.sentence == (
        "Speculation saves 5.0 s of waiting on one answer and 83 minutes on a thousand like it, "
        "and takes 0.14 GB more memory. From one user’s passes alone, this engine is predicted to be no "
        "faster than plain decoding with 3 users at once."
    )
    assert [figure.basis for figure in found.figures] == [
        "measured",
        "measured × 1,000",
        "measured",
        "predicted from one user’s passes alone",
    ]


def test_a_run_saves_the_difference_between_its_lanes():
    found = savings.of_run(raced())
    assert [figure.value for figure in found.figures[:2]] == ["600 ms", "10 minutes"]
    assert dict(found.gains[:3]) == pytest.approx({1: 2, 2: 1.2, 3: 3 / 3.5})


def test_a_shorter_sample_is_not_a_saving():
    found = savings.of_run(raced(passes=2))  # 6 tokens in 0.3 s, for which the plain lane would need 0.6 s
    assert (found.figures[0].value, found.figures[0].basis) == ("300 ms", "estimated")


@pytest.mark.parametrize(
    ("plain_tokens", "passes", "seconds", "tone"),
    [(12, 40, 0.36, "bad"), (120, 4, 0.15, "good"), (12, 40, 0.3, "neutral"), (120, 4, 0.3, "neutral")],
)
def test_the_sign_is_that_of_the_pace_whichever_answer_is_longer(plain_tokens, passes, seconds, tone):
    run = raced(plain_tokens, passes, seconds)
    for lane in (run.plain, run.speculative):
        lane.steps[0] = replace(lane.steps[0], target_seconds=lane.steps[0].target_seconds + 5)  # a long prompt
    assert savings.of_run(run).figures[0].tone == tone


@pytest.mark.parametrize("name", recorded.RECIPES)
def test_no_prediction_from_a_saved_run_beats_free_checking(name):
    reading = run_view(recorded.run(name))["reading"]
    assert reading["pass_costs"] == sorted(reading["pass_costs"]) and reading["pass_costs"][0] == 1


def test_passes_that_timed_quicker_when_wider_are_averaged():
    falling = [PassCost(users, width, seconds) for users in (1, 2) for width, seconds in ((1, 0.3), (4, 0.1), (5, 0.4))]
    assert theory.relative_pass_costs(falling)[:5] == pytest.approx([1, 1, 1, 1, 2])
    assert theory.relative_pass_costs(falling, 4) == [1] * 4
    assert dict(gains_by_users(falling, DRAFTING)) == pytest.approx({1: 2, 2: 2})


def test_a_loss_is_told_as_one():
    found = savings.of_run(raced(seconds=0.6))
    assert "adds 1.2 s of waiting" in found.sentence and "does not pay even for one user" in found.sentence
    assert found.figures[0].tone == "bad" and not found.gains


def test_a_stopped_run_claims_nothing():
    run = raced()
    run.plain.stop_reason = "stopped"
    assert savings.of_run(run) is None


def test_what_was_not_raced_or_recorded_says_so():
    found = savings.savings(10, 2, None, basis="predicted")
    assert "is predicted to save" in found.sentence and "memory" not in found.sentence
    assert [figure.basis for figure in found.figures] == ["predicted", "predicted × 1,000", "unknown", "unknown"]


def test_a_flat_curve_is_not_extended():
    gains = gains_by_users([PassCost(1, width, 0.01) for width in range(1, 14)], DRAFTING)
    assert [users for users, _ in gains] == [1, 2, 3]
    assert "stay faster than plain decoding with 3 users at once" in savings.savings(10, 2, 0, gains).sentence


def test_timed_batches_are_preferred_to_wide_passes():
    batched = [PassCost(8, 1, 0.1), PassCost(8, 7, 0.4)]
    assert dict(gains_by_users(CPU + batched, DRAFTING)) == pytest.approx({1: 2, 8: 1})


def test_a_batch_timed_with_fewer_guesses_grows_as_one_users_pass_does():
    batched = [PassCost(2, 1, 0.1), PassCost(2, 2, 0.125)]  # and one user's 8 tokens cost twice their 4
    assert dict(gains_by_users(CPU + batched, DRAFTING)) == pytest.approx({1: 2, 2: 1})


def test_reading_the_prompt_shows_where_a_flat_curve_climbs():
    run = raced()
    run.setup.pass_costs = [PassCost(1, width, 0.1) for width in range(1, 14)]
    assert savings.of_run(run).figures[3].value == "3+ users"
    run.prompt_tokens, run.plain.steps[0] = 53, Step([Token(1, "a", "plain")], 0, 0.48)
    assert "no faster than plain decoding with 8 users" in savings.of_run(run).sentence


def test_no_crowd_is_predicted_to_gain_more_than_one_user_did():
    run = raced(seconds=0.25)
    run.setup.pass_costs = [PassCost(1, width, 0.1) for width in range(1, 14)]
    assert dict(savings.of_run(run).gains) == pytest.approx({1: 1.2, 2: 1.2, 3: 1.2})


@pytest.mark.parametrize(
    ("seconds", "words"), [(0.004, "4.0 ms"), (8.24, "8.2 s"), (99.96, "2 minutes"), (8240, "2.3 hours")]
)
def test_a_wait_reads_in_a_natural_unit(seconds, words):
    assert savings.wait(seconds) == words
