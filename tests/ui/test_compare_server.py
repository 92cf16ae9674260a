"""What the server does for the Compare tab, checked without the page."""

import base64
import json
from dataclasses import replace
from unittest import mock

import made_up
import pytest
import served
import tiny
from served import event_log, joined

from specviz.analysis.comparison.report import report
from specviz.comparing.answer_cache import AnswerCache
from specviz.prompts import Prompt
from specviz.record import comparison as comparisons
from specviz.record import formats
from specviz.record.comparison_events import EventLog
from specviz.record.scores import Words
from specviz.recordings import recorded
from specviz.ui.views.comparison import comparison_view, log_view


@pytest.fixture(scope="module")
def demo():
    with served.public_app([tiny.folder(seed=seed) for seed in (1, 2, 3)]) as demo:
        yield demo


def encoded(data):
    return base64.b64encode(data).decode()


def saved(comparison):
    return formats.to_json(comparisons.FORMAT.document(comparison)).encode()


def test_a_view_holds_the_whole_file(demo):
    assert joined(served.Visitor(demo).ask("recorded_comparison")["answer"]) == recorded.comparison()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"drafts": ["owner/unlisted"]}, "is not offered"),
        ({"drafts": [tiny.pair()["draft"] + "@int8"]}, "is not offered"),
        ({"drafts": []}, "Choose from 1 to"),
        ({"drafts": "lookup"}, "malformed"),
        ({"drafts": [tiny.pair()["draft"], *(tiny.folder(seed=n) for n in (1, 2, 3)), "lookup"]}, "allows 4 drafters"),
        ({"max_new_tokens": 129}, "New tokens is too high"),
        ({"confirm": -1}, "Leaders to race must be"),
        ({"prompts": {"suite": __file__}}, "quick"),
        ({"prompts": {"text": "\n".join(f"Say {n}." for n in range(13))}}, "allows 12 prompts"),
        ({"prompts": {"text": json.dumps({"system": "x" * 4000, "prompt": "Hi"})}}, "Prompt 1 is too long"),
        ({"prompts": {"suite": "all", "limit": "two"}}, "two"),
    ],
)
def test_a_comparison_is_held_to_the_limits_in_the_forms_words(demo, values, cause):
    assert cause in served.Visitor(demo).job("compare", **values)


def compared(demo, **values):
    return served.Visitor(demo).job("compare", **{"prompts": {"text": "Mine.\nToo."}, "max_new_tokens": 8, **values})


def test_nothing_tells_a_visitor_what_another_has_asked_and_none_of_it_reaches_the_disk(demo):
    with mock.patch.object(AnswerCache, "put") as put, mock.patch.object(AnswerCache, "get") as get:
        views = [compared(demo, drafts=["lookup"])["view"] for _ in range(2)]
    assert not any("reused" in view for view in views) and not put.called and not get.called


def test_a_comparison_is_carried_on_from_what_the_page_brings(demo):
    first = joined(view := compared(demo, drafts=["lookup"], temperature=0.8)["view"])
    added = joined(compared(demo, drafts=[tiny.pair()["draft"]], earlier=event_log(view).decode())["view"])
    assert added.finished and (added.settings, added.answers) == (first.settings, first.answers)
    assert len(added.scores) == 4 and added.results[:4] == first.results and len(added.results) == 8


SPOILED = {
    "is not offered": lambda c: setattr(c, "settings", replace(c.settings, target="owner/unlisted")),
    "one precision": lambda c: setattr(c, "settings", replace(c.settings, quantization="nf4")),
    "too high": lambda c: setattr(c, "settings", replace(c.settings, max_new_tokens=129)),
    "tokens or times": lambda c: setattr(c, "settings", replace(c.settings, max_new_tokens=2)),
    "allows 12 prompts": lambda c: c.prompts.extend([Prompt("p")] * 11),
    "is damaged": lambda c: c.answers[0].words.ids.__setitem__(0, 10**6),
    "Nothing can be added": lambda c: setattr(c, "identity", None),
}


@pytest.mark.parametrize("cause", SPOILED)
def test_what_the_page_brings_is_held_to_the_same_limits(demo, cause):
    earlier = joined(compared(demo, drafts=["lookup"], confirm=0)["view"])
    SPOILED[cause](earlier)
    for brought in (saved(earlier), event_log(log_view(EventLog.of(earlier)))):
        reply = compared(demo, drafts=[tiny.pair()["draft"]], earlier=brought.decode())
        assert cause in (reply if isinstance(reply, str) else reply["view"] or reply["status"]["text"])


def test_a_saved_file_counts_a_removed_drafter_as_tried_and_gains_no_prompt_by_losing_it(demo):
    comparison = replace(made_up.scored({"a": ["1101"] * 2, "b": ["0101", "1100", "1111"]}), finished=False)

    def ask(removed):
        data = encoded(event_log(comparison_view(comparison)))
        return served.Visitor(demo).ask("comparison_file", data=data, removed=removed)

    assert ask([])["answer"] == json.loads(saved(comparison))
    rest = comparisons.FORMAT.parse(json.dumps(ask(["a"])["answer"]).encode())
    [shown], [left] = [row for row in report(comparison)["rows"] if row["draft"] == "b"], report(rest)["rows"]
    assert (rest.removed, left["prompts"], left["speedup_interval"]) == (1, 2, shown["speedup_interval"])
    assert "at least one drafter" in ask(["a", "b"])["error"] and "malformed" in ask("a")["error"]


def test_each_row_is_worded_at_every_length_and_never_with_another_lengths_figures():
    comparison = made_up.add_races(made_up.scored({"a": ["1101"] * 3, "b": ["0101"] * 3}), {"a": [1.2], "c": [1.5] * 3})
    comparison.candidates.append(comparisons.Candidate("c"))
    [whole] = json.loads(comparison_view(replace(comparison, finished=False))["figures"])["slices"]
    a, b, c = sorted(whole["rows"], key=lambda row: row["draft"])
    assert [row["words"]["basis"] for row in (a, b, c)] == ["Predicted", "Predicted", "Raced"]
    assert a["words"]["live"] == {"basis": "Predicted, being raced"} and "live" not in b["words"]
    assert (c["words"]["speedup"], c["by_length"]["5"]["words"]["absent"]) == ("1.33×", "No result")
    assert a["by_length"]["1"]["words"]["speedup"].startswith(f"{a['predicted']['1']:.2f}×")
    assert whole["so_far"][0] == f"So far: {whole['verdict']}"


def test_a_verdict_that_is_not_known_yet_is_not_also_marked_as_so_far():
    [whole] = json.loads(comparison_view(replace(made_up.scored({"a": ["1101"]}), finished=False))["figures"])["slices"]
    assert whole["so_far"][0].startswith("Not known yet: one prompt")


def test_a_file_that_is_unclear_comes_back_with_the_choices_that_settle_it(demo):
    question = "Proč je nebe modré a tráva zelená?"
    choice = {"name": "a.csv", "data": encoded(f"Dotaz,Typ\n{question},x".encode("windows-1250"))}

    def read(**more):
        return served.Visitor(demo).ask("prompts", choice=choice | more)["answer"]

    assert read()["settled_by"] == "encoding" and "windows-1250" in read()["encodings"]
    assert read(encoding="windows-1250")["columns"][:2] == ["Dotaz", "Typ"]
    settled = read(encoding="windows-1250", column="Dotaz")
    assert settled["first"][0]["turns"] == [["", question, 0]]
    assert settled["notes"] == ["Fields used: Dotaz.", "Fields ignored: Typ."]
    assert "fault" in read(encoding="punycode")


def test_a_bug_in_an_answer_is_logged_and_not_blamed_on_the_request(demo, monkeypatch, caplog):
    visitor = served.Visitor(demo)
    for what, details in (("no such", {}), ("comparison", {}), ("comparison", {"data": 1})):
        assert "malformed" in visitor.ask(what, **details)["error"]
    assert "Unexpected failure" not in caplog.text
    monkeypatch.setattr("specviz.ui.server.prompt_choice.describe", lambda *given: {}["ours"])
    assert "went wrong (KeyError)" in visitor.ask("prompts", choice={})["error"] and "'ours'" in caplog.text


LONG = "x" * 300_000


def many_categories():
    comparison = made_up.scored({f"owner/d{n}": ["1101" * 4] * 60 for n in range(6)})
    comparison.prompts = [Prompt("p", f"c{n}") for n in range(60)]
    for answer in comparison.answers:
        answer.words = Words([1] * 16, ["a"] * 16, [])
    return comparison


INFLATIONS = {
    "prompt": lambda c: c.prompts.__setitem__(0, Prompt(LONG[:90_000], "c0")),
    "category": lambda c: c.prompts.__setitem__(0, Prompt("p", LONG)),
    "hardware": lambda c: setattr(c, "setup", replace(c.setup, hardware=LONG)),
    "error": lambda c: setattr(c.candidates[0], "error", LONG),
    "note": lambda c: c.notes.append(LONG),
    "token": lambda c: c.answers[0].words.texts.__setitem__(2, LONG),
}


@pytest.mark.long
@pytest.mark.parametrize("part", INFLATIONS)
def test_one_long_text_is_not_repeated_for_every_row_and_category(demo, part):
    usual, inflated = many_categories(), many_categories()
    INFLATIONS[part](inflated)
    for what in ("comparison", "comparison_csv"):
        before, after = (served.Visitor(demo).ask(what, data=encoded(saved(each))) for each in (usual, inflated))
        assert "answer" in before
        assert len(json.dumps(after)) < len(json.dumps(before)) + 4 * len(LONG)


def test_a_long_prompt_with_repeated_results_is_refused_and_without_them_gets_a_reply_of_its_own_size(demo):
    comparison = made_up.raced({"lookup": [1.5]})
    comparison.prompts = [Prompt(LONG[:90_000])]
    reply = served.Visitor(demo).ask("comparison", data=encoded(saved(comparison)))
    assert "answer" in reply and len(json.dumps(reply)) < 2 * len(saved(comparison))
    comparison.results += comparison.results[-1:] * 300
    for what in ("comparison", "comparison_csv", "comparison_export", "comparison_races"):
        assert "same result twice" in served.Visitor(demo).ask(what, data=encoded(saved(comparison)))["error"]


def test_a_race_is_not_rebuilt_for_an_answer_longer_than_the_server_would_write(demo):
    comparison = made_up.scored({"lookup": ["0" * 513]})
    comparison.answers[0].words = Words([1] * 513, ["a"] * 513, [])
    visitor, data = served.Visitor(demo), encoded(saved(comparison))
    assert "too long to play" in visitor.ask("comparison_races", data=data, lengths={"lookup": 16})["error"]
    assert visitor.ask("comparison_export", data=data)["answer"]["races"] == {}
