"""Suffix decoding: its rule, what it may see, and that its scores are its races."""

import json
import random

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
from specviz.record import events
from specviz.record.comparison import Candidate
from specviz.record.scores import Answer, Score, as_digits
from specviz.request.drafters import suffix_matching
from specviz.request.drafters.suffix_matching import Corpus, Matcher
from specviz.request.history import Answered

NOBODY = 99


def corpus_of(*answers):
    corpus = Corpus()
    for number, answer in enumerate(answers):
        corpus.add(list(answer.encode()), number)
    return corpus


def guess(text, corpus, limit=16, owner=NOBODY):
    match = Matcher(corpus, owner).matches(list(text.encode())).best(limit)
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
    monkeypatch.setattr(suffix_matching, "CAPACITY", 40)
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


def ascii_only():
    """So that its answer survives being written as text."""
    folder = tiny.folder(seed=5)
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
    assert history.parse(json.dumps(record).encode(), "log.jsonl") == [Answered("Q", "A")]


def test_a_saved_comparison_is_a_history_and_mistakes_are_named(tmp_path):
    specviz.Comparison(**vars(measured(["lookup"], confirm=0))).save(tmp_path / "c")
    assert [each.asked for each in history.load(tmp_path / "c", ["suffix"])] == ["one", "two", "three"]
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
        matcher, kept, offered = Matcher(corpus, NOBODY), [], []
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
