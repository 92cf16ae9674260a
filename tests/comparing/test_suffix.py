"""Suffix decoding: its rule, what it may see, and that its scores are its races."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import served
import tiny
from made_up import empty
from test_compare import BLURRED, carry_on, measured, passes, planned, reopened

import specviz
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.playback import Playback
from specviz.analysis.comparison.ranking import rank
from specviz.analysis.comparison.recipes import recipes
from specviz.analysis.comparison.report import report
from specviz.comparing import history, measure
from specviz.drafters.history import Answered, History, prompt_id
from specviz.drafters.suffix import matching
from specviz.drafters.suffix.matching import Corpus, Matcher
from specviz.prompts import Prompt
from specviz.record import events
from specviz.record.comparison import Candidate
from specviz.record.scores import Answer, Score, as_digits

NOBODY = 99


def asking(text):
    return prompt_id(Prompt(text).turns)


def corpus_of(*answers):
    corpus = Corpus()
    for number, answer in enumerate(answers):
        corpus.add(list(answer.encode()), number)
    return corpus


def guess(text, corpus, limit=16, owner=NOBODY):
    match = Matcher(corpus, {owner}).matches(list(text.encode())).best(limit)
    return match and bytes(match.ids[:limit]).decode()


def test_in_its_own_text_the_longest_match_wins_and_then_the_latest():
    assert guess("abcX bcY abc", Corpus(), 2) == "X "
    assert guess("cX cY c", Corpus()) == "Y c"
    assert guess("abc", Corpus()) is None


def test_earlier_answers_vote_and_a_tie_goes_to_the_latest():
    assert guess("say hi", corpus_of("a hi Bob", "b hi Bob", "c hi Ann")) == " Bob"
    assert guess("say hi", corpus_of("a hi Bob", "c hi Ann")) == " Ann"


def test_the_longer_match_is_used_and_on_a_tie_the_texts_own():
    assert guess("hi? say hi", corpus_of("a hi!")) == "!"
    assert guess("a hi? say hi", corpus_of("a hi!"), 1) == "?"


def test_a_lower_limit_can_choose_other_guesses():
    corpus = corpus_of("1abQRSTU", "2abQRSTU", "xabZ")
    assert (guess("xab", corpus, 1), guess("xab", corpus, 5)) == ("Z", "QRSTU")


def test_a_prompt_never_sees_its_own_answer():
    assert guess("say hi", corpus_of("a hi Bob", "c hi Ann"), owner=1) == " Bob"


def test_the_oldest_answers_make_way(monkeypatch):
    monkeypatch.setattr(matching, "CAPACITY", 40)
    corpus = corpus_of("old words", *(f"filler {number}" for number in range(5)), "new words")
    assert guess("old", corpus) is None and guess("new", corpus) == " words"


# A model of few words, whose answers have much in common and many ways to differ.
ALIKE = {"temperature": 0.6, "top_k": 2, "seed": 3, "max_new_tokens": 40}
TEXTS = [f"{number} and so on" for number in range(8)]


@pytest.mark.parametrize("length", [1, 3, 9])
@pytest.mark.parametrize("draft", ["suffix", "suffix+" + BLURRED], ids=["alone", "hybrid"])
def test_a_score_gives_the_race_that_starts_from_the_same_history(draft, length):
    target = tiny.folder(initializer_range=0.03)
    comparison = measured([draft], TEXTS, best_length=False, draft_length=length, target=target, **ALIKE)
    raced = [result for result in comparison.results if result.draft]
    copies = [step.copied for result in raced for step in result.lane.steps if step.copied]
    assert any(copy.place == "history" for copy in copies) and reopened(comparison) == comparison
    assert all((step.copied.answer or 0) <= r.prompt for r in raced for step in r.lane.steps if step.copied)
    comparison.results = []
    for result in raced:
        rebuilt = Playback(comparison).race(draft, result.prompt, length).speculative
        assert [[fate for fate, _ in step] for step in passes(rebuilt)] == [
            [fate for fate, _ in step] for step in passes(result.lane)
        ]
        if draft != "suffix":
            assert [bool(step.copied) for step in rebuilt.steps] == [bool(step.copied) for step in result.lane.steps]
    assert any(score.exceptions or set(score.copied or "") == {"0", "1"} for score in comparison.scores)


def test_a_comparison_that_is_carried_on_learns_as_one_that_was_not():
    whole = measured(["suffix"], TEXTS, confirm=0, **ALIKE)
    part = planned(["suffix"], TEXTS, confirm=0, **ALIKE)
    events.finish(measure.Measurement(part, tiny.BACKEND).run(seconds=0))
    finished, work, _ = carry_on(part, ["suffix"])
    events.finish(work)
    assert len(part.scores) == 1 and [s.kept for s in finished.scores] == [s.kept for s in whole.scores]
    assert [seen for seen, _ in report(whole)["rows"][0]["by_requests_seen"]] == list(range(1, 9))


def test_every_lease_adds_a_result_though_its_set_up_has_used_all_its_time():
    comparison, added = planned(["lookup", "suffix"], TEXTS[:3], confirm=1), []
    while not comparison.finished and len(added) < 10:
        events.finish(measure.Measurement(comparison, tiny.BACKEND).run(seconds=0))
        added.append((len(comparison.answers), len(comparison.results)))
    assert added == [(1, 0), (2, 0), (3, 0), (3, 2), (3, 4), (3, 6)]


def test_a_repeated_prompt_gains_nothing_from_its_first_answer():
    first, again = (
        measured(["suffix"], ["same", "Same "], confirm=0).scores[:1],
        measured(["suffix"], ["same"] * 2, confirm=0),
    )
    assert [score.kept for score in again.scores] == [first[0].kept] * 2


def ascii_only(**options):
    """So that its answer survives being written as text."""
    folder = tiny.folder(seed=5, **options)
    words = tiny.tokenizer()
    others = [id for id in range(len(words)) if not (text := words.decode([id])).isascii() or not text.isalpha()]
    with open(f"{folder}/generation_config.json", "w") as file:
        json.dump({"suppress_tokens": others}, file)
    return folder


def test_a_history_is_drafted_from_unless_it_is_the_prompts_own(tmp_path):
    options = {"target": ascii_only(), "draft": "suffix", "max_new_tokens": 40, "draft_length": 8}
    cold = specviz.race("Hello", **options).summary()["speculative"]
    (tmp_path / "log.jsonl").write_text(json.dumps({"prompt": "Another", "response": cold["text"]}))
    for given in ([cold["text"]], tmp_path / "log.jsonl"):
        assert specviz.race("Hello", history=given, **options).summary()["speculative"]["tokens_per_pass"] > 4
    assert "1 earlier answer." in specviz.race("Hello", history=["A"], **options).speculative.notes[0]
    own = specviz.race("Hello", history=[["hello", cold["text"]]], **options).summary()["speculative"]
    assert own["tokens_per_pass"] == cold["tokens_per_pass"] < 2


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]},
        {"instruction": "Q", "output": "A"},
        {
            "request": {"messages": [{"role": "user", "content": "Q"}]},
            "response": {"choices": [{"message": {"content": "A"}}]},
        },
        {"prompt": "Q", "response": json.dumps({"content": [{"type": "text", "text": "A"}]})},
        {"prompt": "Q", "response": {"candidates": [{"content": {"parts": [{"text": "A"}]}}]}},
    ],
)
def test_a_logs_answers_are_a_history(record):
    assert history.parse(json.dumps(record).encode(), "log.jsonl").given == [Answered(asking("Q"), "A")]


CALL = {"name": "look", "arguments": {"at": "Łódź"}}
OPENAI_CALL = {"role": "assistant", "tool_calls": [{"function": {**CALL, "arguments": json.dumps(CALL["arguments"])}}]}


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [{"role": "user", "content": "Q"}, OPENAI_CALL]},
        {"prompt": "Q", "response": {"choices": [{"message": OPENAI_CALL}]}},
        {"prompt": "Q", "response": json.dumps(OPENAI_CALL)},
        {"prompt": "Q", "response": {"content": [{"type": "tool_use", "name": "look", "input": CALL["arguments"]}]}},
        {"prompt": "Q", "response": {"output": [{"type": "function_call", "call_id": "1", **CALL}]}},
        {"prompt": "Q", "response": {"candidates": [{"content": {"parts": [{"functionCall": CALL}]}}]}},
    ],
)
def test_a_tool_call_is_an_answer(record):
    given = history.parse(json.dumps(record).encode(), "log.jsonl").given
    assert given == [Answered(asking("Q"), '{"name": "look", "arguments": {"at": "Łódź"}}')]


@pytest.mark.parametrize("saved_as", ["utf-8", "windows-1250"])
def test_the_encoding_and_column_of_the_prompts_apply_to_a_log_only_where_they_fit(saved_as):
    given = history.parse("prompt,response\nQ,Łódź".encode(saved_as), "log.csv", "Dotaz", "windows-1250").given
    assert given == [Answered(asking("Q"), "Łódź")]


def test_answers_in_the_chosen_column_have_no_known_prompt():
    assert history.parse(b"id,response\n1,A", "log.csv", "response").given == [Answered(None, "A")]


def test_a_log_may_outgrow_a_file_of_prompts_and_its_latest_answers_are_used():
    log = "\n".join(json.dumps({"prompt": f"{n}", "response": f"{n} {'x' * 1100}"}) for n in range(10_001)).encode()
    given = history.parse(log, "log.jsonl").given
    assert len(log) > 11_000_000 and [each.text.split()[0] for each in given] == [str(n) for n in range(1, 10_001)]
    with pytest.raises(specviz.SpecvizError, match="the limit is 10 MB"):
        history.parse(log, "log.jsonl", most_bytes=10_000_000)


def test_a_prompt_is_its_whole_conversation():
    def ticket(text):
        turns = [("user", text), ("assistant", "Noted."), ("user", "Write the reply.")]
        return Prompt(turns[-1][1], None, tuple({"role": role, "content": said} for role, said in turns))

    def drafted_from(earlier, asked):
        matcher = earlier.before(1).matcher(asked.conversation(), lambda text: list(text.encode()), list)
        return bool(matcher.matches(list(b"Dear")).voted)

    first, written = ticket("It is late."), History()
    written.add(0, first.conversation(), [], list(b"Dear customer"), "Dear customer")
    log = json.dumps({"messages": [*first.messages, {"role": "assistant", "content": "Dear customer"}]})
    for earlier in (written, history.parse(log.encode(), "a.jsonl"), History.of_list([[first.messages, "Dear me"]])):
        assert drafted_from(earlier, ticket("It is broken.")) and not drafted_from(earlier, ticket("it is  late."))
    assert not drafted_from(History.of_list([["Write the reply.", "Dear customer"]]), first)


def compared(target, prompts=("Hello",), **options):
    comparison = specviz.compare(target, ["suffix"], prompts, max_new_tokens=24, draft_length=8, **options)
    raced = next(result.lane for result in comparison.results if result.draft)
    rebuilt = Playback(replace(comparison, results=[])).race("suffix", 0, 8).speculative
    assert [step.drafted for step in rebuilt.steps] == [step.drafted for step in raced.steps]
    return comparison, len(raced.steps)


@pytest.mark.parametrize("words", ["bytes", "chat"])
def test_a_given_history_scores_as_it_races_and_never_gives_a_prompt_its_own_answer(words, tmp_path):
    target = ascii_only(words=words)
    cold, passes_cold = compared(target)
    text = "".join(cold.answers[0].words.texts)
    helped, passes_helped = compared(target, history=[["Another", text]])
    assert passes_helped == (3 if words == "chat" else 5) < passes_cold
    assert "started from 1 earlier answer." in " ".join(helped.summary()["caveats"])
    assert compared(target, history=["Other words", text + " and more"])[1] == passes_cold
    (log := tmp_path / "log.csv").write_text(f"prompt,ticket,response\nAnother,Hello,{text}")
    from_log, passes_from_log = compared(target, log, column="ticket", history=log)
    assert passes_from_log == passes_cold and "answer in 'log.csv'." in " ".join(from_log.summary()["caveats"])


def test_a_comparison_is_carried_on_from_the_history_that_it_began_with():
    log = History.of_log(b"prompt,response\nQ,A", "/home/me/log.csv", None, None, 10**6)
    for began in (log, None):
        part = planned(["suffix"], confirm=0)
        events.finish(measure.Measurement(part, tiny.BACKEND, history=began).run(seconds=0))
        part = reopened(part)
        if began:
            with pytest.raises(specviz.SpecvizError, match=r"started from 'log\.csv'.*Open a log"):
                events.finish(measure.Measurement(part, tiny.BACKEND).run())
        events.finish(measure.Measurement(part, tiny.BACKEND, history=log).run())
        assert part.finished and bool(part.history) == bool(began)


def test_a_saved_comparison_is_a_history_and_mistakes_are_named(tmp_path):
    specviz.Comparison(**vars(measured(["lookup"], confirm=0))).save(tmp_path / "c")
    assert [each.asked for each in history.load(tmp_path / "c", ["suffix"]).given] == [
        *map(asking, ["one", "two", "three"])
    ]
    for given, drafts, cause in ((tmp_path / "c", ["lookup"], "only for suffix"), ([1], ["suffix"], "list of answers")):
        with pytest.raises(specviz.SpecvizError, match=cause):
            history.load(given, drafts)
    with pytest.raises(specviz.SpecvizError, match="no answers"):
        history.parse(b"Only a question", "a.txt")


def test_on_a_public_server_nobody_elses_text_or_file_drafts():
    def accepted(prompt, **more):
        visitor = served.Visitor(demo)
        visitor.join("race", prompt=prompt, draft="suffix", draft_length=8, max_new_tokens=40, **more)
        result = visitor.result()
        return result if isinstance(result, str) else result["speculative"]["accepted"]

    with served.public_app() as demo:
        first = accepted("a b c")
        accepted("A b c!"), accepted("x a b c")
        assert accepted("a b c") == first
        assert "list of answers" in accepted("a", history=__file__)


def test_vllm_gets_its_command():
    assert '"method": "suffix"' in recipes("a/b", Candidate("suffix"), 8)[0].code


def learning(dice, prompts):
    """Answers put together from shared phrases, so that each is easier for those before it."""
    comparison, corpus = empty(["suffix"], prompts, best_length=False), Corpus()
    for prompt in range(prompts):
        ids = [100 * phrase + word for phrase in dice.choices(range(12), k=5) for word in range(6)]
        ids = [dice.randrange(2000, 9000) if dice.random() < 0.1 else id for id in ids]
        matcher, kept, offered = Matcher(corpus, {NOBODY}), [], []
        for at in range(len(ids)):
            guesses = match.ids if (match := matcher.matches([9999, *ids[:at]]).best(4)) else []
            kept.append([*(a == b for a, b in zip(guesses, ids[at:], strict=False)), False].index(False))
            offered.append(len(guesses))
        corpus.add(ids, 0)
        comparison.answers.append(Answer(5, len(ids), "length", False, 0.0, 1.0, prompt=prompt))
        comparison.scores.append(Score(as_digits(kept), as_digits(offered), draft="suffix", prompt=prompt))
    comparison.setup.served = "timings"  # where no floor on a prediction's error widens the interval
    return rank(evidence := Evidence(comparison), evidence.prompts)[0]


@pytest.mark.long
@pytest.mark.parametrize("prompts", [6, 20])
def test_the_intervals_cover_though_prompts_help_each_other(prompts):
    dice = random.Random(prompts)
    rows = [learning(dice, prompts) for _ in range(150)]
    truth = 1 / np.mean([1 / row.speedup for row in rows])
    covered = np.mean([row.speedup_interval[0] <= truth <= row.speedup_interval[1] for row in rows])
    print(f"{covered:.1%} of intervals cover {truth:.2f}")
    assert covered >= 0.95 and truth > 1.2
