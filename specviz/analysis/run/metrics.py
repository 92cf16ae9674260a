"""Every number and series that is shown for a run. Terms are defined in docs/how-it-works.md."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from specviz.record.results import LaneTotals
from specviz.record.run import UNKNOWN_ID, Lane, Run, Step, Token

RECENT_STEPS = 6  # over which the current throughput is taken


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


@dataclass
class Tally:
    """Counts over any set of steps. Rates are derived from them, never stored."""

    tokens: int = 0
    passes: int = 0
    drafting_passes: int = 0
    accepted: int = 0
    rejected: int = 0
    discarded: int = 0
    unplaced: int = 0  # guesses that failed, where a server gives only their number
    draft_seconds: float = 0.0
    target_seconds: float = 0.0

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Tally":
        tally = cls()
        for step in steps:
            tally.add(step)
        return tally

    def add(self, step: Step) -> None:
        self.tokens += sum(token.in_text for token in step.tokens)
        self.passes += 1
        self.drafting_passes += step.drafted > 0
        self.accepted += step.count("accepted")
        self.rejected += step.count("rejected")
        self.discarded += step.count("discarded")
        self.draft_seconds += step.draft_seconds
        self.target_seconds += step.target_seconds
        if totals := step.totals:
            self.accepted += totals.accepted
            self.unplaced += totals.drafted - totals.accepted
            self.passes = totals.passes or self.passes

    @property
    def seconds(self) -> float:
        return self.draft_seconds + self.target_seconds

    @property
    def drafted(self) -> int:
        return self.accepted + self.rejected + self.discarded + self.unplaced

    @property
    def tokens_per_second(self) -> float | None:
        return ratio(self.tokens, self.seconds)

    @property
    def tokens_per_pass(self) -> float | None:
        return ratio(self.tokens, self.passes)

    @property
    def acceptance_rate(self) -> float | None:
        return ratio(self.accepted, self.drafted)

    @property
    def alpha(self) -> float | None:
        if self.unplaced and not self.rejected:  # nothing tells how many of them were judged
            return None
        return ratio(self.accepted, self.accepted + self.rejected)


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


def plain_seconds_for(tokens: int, plain: LaneTotals) -> float:
    """The plain lane's time for an answer of that length. Its pace is steady, and it reads the prompt only once."""
    pace = ratio(plain.writing_seconds, plain.writing_tokens)
    if pace is None:
        return plain.seconds * tokens / plain.tokens
    return max(plain.seconds + (tokens - plain.tokens) * pace, plain.seconds - plain.writing_seconds, 1e-9)


def speedup(run: Run) -> float | None:
    """For the same number of tokens: by tokens a second, the longer answer would gain from its length alone."""
    if not run.plain.steps or not run.speculative.steps:
        return None
    ours = Tally.of(run.speculative.steps)
    return ratio(plain_seconds_for(ours.tokens, LaneTotals.of(run.plain)), ours.seconds)


def decode_speedup(plain: Sequence[Lane], speculative: Sequence[Lane]) -> float | None:
    """The speed-up of writing alone. None if either side has no step after the one that read the prompt."""
    return ratio(after_prefill(speculative).tokens_per_second, after_prefill(plain).tokens_per_second)


def draft_cost(plain: Sequence[Lane], speculative: Sequence[Lane]) -> float | None:
    """The paper's c: the time to make one guess, over the time of one plain pass. A server does not tell it."""
    tally = after_prefill(speculative)
    return ratio(ratio(tally.draft_seconds or None, tally.drafted), plain_pass_seconds(plain))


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
    plain, ours = LaneTotals.of(run.plain), Tally.of(run.speculative.steps)
    one_pass = ratio(plain.writing_seconds, plain.writing_tokens) or plain.seconds / plain.tokens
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
