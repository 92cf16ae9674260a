"""The target's answer to a prompt, and a drafter's score against it. Together they decide every race on that prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from specviz.record.run import Count, Duration, Items, PromptTokens, Seconds, StopReason

DIGITS = "0123456789abcdefg"  # a count of guesses, from none to the longest draft
Digits = Annotated[str, Field(pattern=f"^[{DIGITS}]+$")]
LOOP_REPEATS, LOOP_TOKENS, LONGEST_LOOP = 3, 12, 256


@dataclass
class Words:
    ids: Items[int]
    texts: Items[str]
    labels: Items[tuple[int, str]]  # (position, label), where a token reads otherwise on its own
    probs: Items[float] | None = None  # the target's, when sampling. A file has them only for the paper's rule


@dataclass
class Answer:
    prompt_tokens: PromptTokens
    tokens: Annotated[Count, Field(gt=0)]
    stop_reason: StopReason
    loops: bool
    reading_seconds: Seconds  # what the prompt adds to the target's first pass
    pass_seconds: Duration  # of a plain step after this prompt
    words: Words | None = None
    prompt: int = 0
    thinking: bool | None = None  # whether it ended while the model was still thinking


@dataclass
class Score:
    """Each string has a digit for each token of the answer, about a pass that would begin at that token."""

    kept: Digits  # how many of its guesses are right, before the first that is not
    offered: Digits | None = None  # how many there are. None if the drafter always has as many as it is asked for
    reading_seconds: Seconds = 0.0  # what the prompt adds to the first draft
    guess_seconds: Seconds = 0.0
    # (position, id, label) of that pass's first wrong guess. Left out where a pass that began at the miss has the same.
    misses: Items[tuple[int, int, str]] | None = None
    draft: str = ""
    prompt: int = 0
    draft_seconds: Seconds | None = None  # what a draft costs besides its guesses
    copied: Digits | None = None  # "1" where the draft costs nothing
    # (position, limit, kept, offered), where that limit gives other guesses than the longest draft cut short.
    exceptions: Items[tuple[int, int, int, int]] | None = None


def as_digits(counts: Iterable[int]) -> str:
    return "".join(DIGITS[min(count, len(DIGITS) - 1)] for count in counts)


def loops(ids: Sequence[int]) -> bool:
    """Whether a text ends by going round: its last token aside, which may be the end of text."""
    body = ids[:-1]
    for period in range(1, min(len(body) // LOOP_REPEATS, LONGEST_LOOP) + 1):
        tail = body[-max(LOOP_REPEATS * period, LOOP_TOKENS) :]
        if len(tail) >= LOOP_TOKENS and tail[period:] == tail[:-period]:
            return True
    return False


def answer_fault(answer: Answer) -> str | None:
    words = answer.words
    whole = not words or len(words.ids) == len(words.texts) == len(words.probs or words.ids) == answer.tokens
    return None if whole else "an answer's tokens are not as many as it says."


def score_fault(score: Score, answer: Answer | None) -> str | None:
    counts = [each for each in (score.kept, score.offered, score.copied) if each is not None]
    whole = answer and all(len(each) == answer.tokens for each in counts)
    sound = all(
        0 <= position < len(score.kept) and 0 <= kept <= offered <= limit < len(DIGITS)
        for position, limit, kept, offered in score.exceptions or []
    )
    return None if whole and sound else "a score does not fit its answer."
