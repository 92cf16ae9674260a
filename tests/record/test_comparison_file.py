"""Saved comparisons: each version opens with its figures, and the largest fits."""

import copy
import cProfile
import json
from dataclasses import replace

import made_up
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from places import FIXTURES

import specviz
from specviz import SpecvizError
from specviz.analysis.comparison.playback import Playback
from specviz.analysis.comparison.report import as_csv, report, slices
from specviz.comparing.writer import ComparisonWriter
from specviz.prompts import MAX_FILE_BYTES, MAX_PROMPTS, Prompt
from specviz.record import comparison_events, formats
from specviz.record.comparison import FORMAT, MOST_DRAFTERS
from specviz.record.comparison_events import LOG_FORMAT, EventLog
from specviz.record.results import Result, Tally
from specviz.record.scores import Answer, Score, Words

FIRST, SECOND = (json.loads((FIXTURES / f"comparison-v{version}.json").read_bytes()) for version in (1, 2))


def opened(document):
    return FORMAT.parse(json.dumps(document).encode())


def assert_holds(now, released):
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(now[key], value)
    elif isinstance(released, list):
        for pair in zip(now, released, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(released, rel=1e-12) if isinstance(released, float) else released)


def test_version_1_opens_whole_and_its_plain_lanes_become_answers():
    comparison = opened(FIRST)
    assert_holds(FORMAT.document(comparison), FIRST | {"version": 2})
    assert [(answer.prompt, answer.tokens) for answer in comparison.answers] == [(0, 6), (1, 6)]
    assert not Playback(comparison).race("lookup", 1, 8).reconstructed


def test_version_1_keeps_every_measured_figure_and_its_two_prompts_decide_nothing():
    released = json.loads((FIXTURES / "comparison-v1-figures.json").read_bytes())
    now = json.loads(formats.to_json(report(opened(FIRST))))
    assert released.keys() <= now.keys() and now["draft"] is None and now["verdict"].startswith("Not known yet")
    assert_holds(now, {key: released[key] for key in ("target", "hardware", "skipped", "finished")})
    inferred = ("speedup_interval", "intervals", "tied_with", "predicted")
    assert_holds(now["rows"], [{key: row[key] for key in row if key not in inferred} for row in released["rows"]])


def test_version_2_opens_whole():
    assert FORMAT.document(opened(SECOND)) == SECOND


def logged(document, *more):
    log = LOG_FORMAT.document(EventLog.of(opened(document)))
    return comparison_events.parse(json.dumps(log | {"events": [*log["events"], *more]}).encode())


def test_a_log_that_a_browser_kept_opens_whole():
    comparison = specviz.load(FIXTURES / "comparison-events-v1.json")
    assert comparison.finished and [each.name for each in comparison.candidates] == ["suffix"]
    assert (len(comparison.answers), len(comparison.scores), len(comparison.results)) == (2, 2, 4)
    assert comparison.busy and comparison.history.answers == 1 and comparison.skipped[0].prompt == 1
    assert (logged(FIRST), logged(SECOND)) == (opened(FIRST), opened(SECOND))


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([{"answer": SECOND["answers"][0]}], "same result twice"),
        ([{"score": SECOND["scores"][0] | {"draft": "other"}}], "unknown drafter"),
        ([{"skipped": {"prompt": 99, "reason": ""}}], "prompt that it does not hold"),
        ([{"drafter": SECOND["candidates"][0] | {"weight_bytes": -1}}], "weight_bytes: .* or equal to 0"),
        ([{"conditions": {}}], "no set-up"),
        ([{"busy": "yes"}], "valid boolean"),
        ([{"removal": {"drafts": [each["name"] for each in SECOND["candidates"]], "unscored": []}}], "is empty"),
        ([{"removal": {"drafts": [], "unscored": []}}] * 7, "removes more drafters"),
    ],
)
def test_events_are_checked_as_a_file_is(events, cause):
    with pytest.raises(SpecvizError, match=cause):
        logged(SECOND, *events)


@pytest.mark.parametrize(
    ("document", "part"), [(FIRST, "results"), *((SECOND, p) for p in ("answers", "scores", "results"))]
)
def test_duplicates_are_refused(document, part):
    for item in document[part][:2]:
        with pytest.raises(SpecvizError, match="same result twice"):
            opened(document | {part: [*document[part], item]})


@pytest.mark.long
def test_the_most_prompts_are_saved_and_opened_with_the_most_drafters_all_raced(tmp_path):
    """With a full file of prompts, 128-token answers, and figures at their longest."""
    names = [f"HuggingFaceTB/SmolLM2-{number}35M-Instruct" for number in range(MOST_DRAFTERS)]
    comparison, seconds = made_up.empty(names, 1), 12.345678900000001
    comparison.prompts = [Prompt("x" * (MAX_FILE_BYTES // MAX_PROMPTS), "kind")] * MAX_PROMPTS
    answer = Answer(1000, 128, "end_of_text", False, 1.2345678, 0.1234567, Words([12345] * 128, [" word"] * 128, []))
    score = Score("g" * 128, None, 0.1234567, 0.1234567, [(100, 12345, " other")] * 30)
    totals = Tally(128, 128, 128, 128, 128, 1000, seconds, 128, seconds, 1000, seconds, 2**32 - 1)
    ledger = ComparisonWriter(comparison)
    for prompt in range(MAX_PROMPTS):
        ledger.add_answer(prompt, answer)
        for name in names:
            ledger.add_score(prompt, name, score)
        raced = [Result(prompt, 1000, None, name, 16, totals) for name in names]
        ledger.add_group(Result(prompt, 1000, totals=totals), raced)
    FORMAT.save(comparison, tmp_path / "largest")
    rows = report(FORMAT.load(tmp_path / "largest"))["rows"]
    assert [(row["prompts"], row["raced"]) for row in rows] == [(MAX_PROMPTS, True)] * MOST_DRAFTERS


def test_a_report_on_ten_times_the_prompts_makes_under_ten_times_the_calls():
    def calls(prompts):
        comparison = made_up.add_races(made_up.scored({"a": ["0110"] * prompts}), {"a": [1.5] * prompts})
        comparison.prompts = [replace(p, category=str(number)) for number, p in enumerate(comparison.prompts)]
        with cProfile.Profile() as profile:
            report(opened(FORMAT.document(comparison)))
        return sum(entry.callcount for entry in profile.getstats())

    calls(2)
    assert calls(300) < 10 * calls(30)


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    return [found for key, child in children if key != "lane" for found in [(*path, key), *places(child, (*path, key))]]


ODD = [None, True, -1, 0, 1, 17, 10**400, 1e-300, 1e300, float("nan"), "", "0", "auto", "lookup", [], {}]


@settings(max_examples=200, deadline=5000)
@given(st.sampled_from(places(SECOND)), st.sampled_from(ODD))
def test_any_field_of_version_2_changed_gives_a_report_or_a_message(place, value):
    document = parent = copy.deepcopy(SECOND)
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    try:
        comparison = opened(document)
    except SpecvizError as error:
        assert len(str(error)) < 500
        return
    reports, playback = slices(comparison), Playback(comparison)
    races = [playback.race(row["draft"], 0, row["draft_length"]) for row in reports[0]["rows"]]
    assert formats.to_json([reports, formats.to_data(races)]) and as_csv(reports[0])
