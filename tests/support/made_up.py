"""Comparisons with dictated results, in which a plain pass takes a second however wide it is."""

from specviz.comparing.plan import plan
from specviz.prompts import Prompt
from specviz.record.results import Result
from specviz.record.run import Lane, PassCost, Setup, Step, Token
from specviz.record.scores import Answer, Score, as_digits
from specviz.request.request import Request


def empty(drafts, prompts, **options):
    listed = [Prompt(f"p{number}", "kind") for number in range(prompts)]
    comparison = plan(Request.of("each", "target", "lookup", draft_length=4), list(drafts), listed, **options)
    comparison.setup = Setup("test", "none", "", "", "", "", "", [PassCost(1, 1, 1), PassCost(1, 17, 1)])
    comparison.finished = True
    return comparison


def add_races(comparison, seconds, length=4):
    """Each drafter's steps give two tokens, in the seconds given for each prompt."""
    tokens = [Token(1, "a", outcome) for outcome in ("accepted", "rejected", "discarded", "discarded", "correction")]
    for prompt in range(max(map(len, seconds.values()))):
        comparison.results.append(Result(prompt, 5, Lane([Step([Token(1, "a", "plain")], 0, 1)] * 10)))
    for name, times in seconds.items():
        for prompt, time in enumerate(times):
            comparison.results.append(Result(prompt, 5, Lane([Step(tokens, time - 1, 1)] * 5), name, length))
    return comparison


def raced(seconds):
    return add_races(empty(seconds, max(map(len, seconds.values()))), seconds)


def scored(agreement, guess_seconds=0.1, reading_seconds=0.0, **options):
    """For each drafter and prompt, a string with a "1" where it guesses the answer's token."""
    longest = max(agreement.values(), key=len)
    comparison = empty(agreement, len(longest), **options)
    for prompt, agrees in enumerate(longest):
        comparison.answers.append(Answer(5, len(agrees), "length", False, reading_seconds, 1.0, prompt=prompt))
    for name, strings in agreement.items():
        for prompt, agrees in enumerate(strings):
            kept = as_digits((agrees[at:] + "0").index("0") for at in range(len(agrees)))
            comparison.scores.append(Score(kept, None, 0.0, guess_seconds, draft=name, prompt=prompt))
    return comparison
