"""Every number and series that is shown for a run. Terms are defined in docs/how-it-works.md."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from specviz.record.results import Tally, ratio
from specviz.record.run import UNKNOWN_ID, Lane, Run, Step, Token

RECENT_STEPS = 6  # over which the current throughput is taken


class Series:
    """Turns a lane's steps, one at a time, into the points of the charts."""

    def __init__(self) -> None:
        self.total = Tally()
        self._recent: deque[Step] = deque(maxlen=RECENT_STEPS)

    def add(self, step: Step) -> dict[str, float | None]:
        """The first step has no throughput: it is the prefill, and would make steady decoding seem to speed up."""
        if self.total.passes:
            self._recent.append(step)
        self.total.add(step)
        return {
            "time": self.total.seconds,
            "tokens": self.total.tokens,
            "gained": sum(token.in_text for token in step.tokens),
            "throughput": Tally.of(self._recent).tokens_per_second,
            "acceptance": self.total.acceptance_rate,
            "pass_acceptance": ratio(step.count("accepted"), step.drafted),
        }


def after_prefill(lanes: Sequence[Lane]) -> Tally:
    """A lane's first step also reads the prompt, so it says nothing about the cost of a pass."""
    return Tally.of([step for lane in lanes for step in lane.steps[1:]])


def plain_pass_seconds(plain: Sequence[Lane]) -> float | None:
    tally = after_prefill(plain)
    return ratio(tally.seconds, tally.passes)


def plain_seconds_for(tokens: int, plain: Tally) -> float:
    """The plain lane's time for an answer of that length. Its pace is steady, and it reads the prompt only once."""
    pace = plain.decode_seconds_per_token
    if pace is None:
        return plain.seconds * tokens / plain.tokens
    return max(plain.seconds + (tokens - plain.tokens) * pace, plain.seconds - plain.writing_seconds, 1e-9)


def speedup(run: Run) -> float | None:
    """For the same number of tokens: by tokens a second, the longer answer would gain from its length alone."""
    if not run.plain.steps or not run.speculative.steps:
        return None
    ours = Tally.of(run.speculative.steps)
    return ratio(plain_seconds_for(ours.tokens, Tally.of(run.plain.steps)), ours.seconds)


def decode_speedup(plain: Sequence[Lane], speculative: Sequence[Lane]) -> float | None:
    """The speed-up of writing alone. None if either side has no step after the one that read the prompt."""
    return ratio(after_prefill(speculative).tokens_per_second, after_prefill(plain).tokens_per_second)


def draft_cost(plain: Sequence[Lane], speculative: Sequence[Lane]) -> float | None:
    """The paper's c: the time to make one guess, over the time of one plain pass. A server does not tell it."""
    steps = [step for lane in speculative for step in lane.steps[1:]]
    drafting = sum(step.draft_seconds for step in steps)
    return ratio(ratio(drafting or None, Tally.of(steps).drafted), plain_pass_seconds(plain))


def acceptance_by_position(steps: Sequence[Step]) -> list[float]:
    kept = [step.count("accepted") for step in steps if step.drafted]
    longest = max((step.drafted for step in steps), default=0)
    return [sum(count > position for count in kept) / len(kept) for position in range(longest)]


def first_difference(plain: Lane, speculative: Lane) -> dict[str, Any] | None:
    """Where the texts part, as an index into the plain lane's tokens, and the target's margin there in logits."""
    for (index, ours, unit), (_, theirs, other) in zip(*_compared(plain, speculative), strict=False):
        if unit != other:
            return {
                "index": index,
                "plain": ours.label or ours.text,
                "speculative": theirs.label or theirs.text,
                "logit_gap": ours.gap,
            }
    return None


def identical(plain: Lane, speculative: Lane) -> bool:
    ours, theirs = ([unit for _, _, unit in units] for units in _compared(plain, speculative))
    return ours == theirs


def _compared(*lanes: Lane) -> list[list[tuple[int, Token, int | str]]]:
    """Each lane's ids or, where a server gave none, its characters; each with its token and that token's index."""
    texts = [lane.text_tokens() for lane in lanes]
    if any(token.id == UNKNOWN_ID for tokens in texts for token in tokens):
        return [[(i, token, letter) for i, token in enumerate(tokens) for letter in token.text] for tokens in texts]
    return [[(i, token, token.id) for i, token in enumerate(tokens)] for tokens in texts]


def time_budget(run: Run) -> dict[str, float]:
    """Seconds beyond the plain lane's for as many tokens, by cause. They add up to the loss; a saving is negative."""
    plain, ours = Tally.of(run.plain.steps), Tally.of(run.speculative.steps)
    one_pass = plain.decode_seconds_per_token or plain.seconds / plain.tokens
    later = run.speculative.steps[1:]
    return {
        "kept": (ours.passes - ours.tokens) * one_pass,
        "reading": run.speculative.steps[0].seconds - plain_seconds_for(1, plain),
        "drafting": sum(step.draft_seconds for step in later),
        "checking": sum(step.target_seconds - one_pass for step in later if step.drafted),
        "unguessed": sum(step.target_seconds - one_pass for step in later if not step.drafted),
    }


def prefill_and_decode_speeds(run: Run) -> tuple[float | None, float | None]:
    """The plain lane's tokens a second over the prompt, and after it."""
    reading = ratio(run.prompt_tokens, run.plain.steps[0].seconds) if run.plain.steps else None
    return reading, after_prefill([run.plain]).tokens_per_second


def lenience_effect(run: Run) -> dict[str, Any]:
    """Each forgiven guess is a rejection avoided, paid for with a token that the target liked less."""
    forgiven = [token for token in run.speculative.text_tokens() if token.forgiven]
    shares = [ratio(token.target_prob, token.target_top[0][1]) or 0.0 for token in forgiven if token.target_top]
    tally = Tally.of(run.speculative.steps)
    return {
        "forgiven": len(forgiven),
        "tokens": tally.tokens,
        "alpha": tally.alpha,
        "strict_alpha": ratio(tally.accepted - len(forgiven), tally.accepted + tally.rejected),
        "share_of_top": ratio(sum(shares), len(shares)),
    }
