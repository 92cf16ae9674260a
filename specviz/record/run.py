"""A race as plain data. The engine emits it; everything else only reads it. See docs/formats.md."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from specviz.record.formats import Format
from specviz.record.settings import SavedSettings

Outcome = Literal["accepted", "rejected", "discarded", "correction", "bonus", "plain", "unreported"]
StopReason = Literal["end_of_text", "length", "context_full", "stopped"]
LaneName = Literal["plain", "speculative"]
LANES: tuple[LaneName, LaneName] = ("plain", "speculative")

MAX_RENDERED_CHARACTERS = 50_000
UNKNOWN_ID = -1  # a server need not give ids, and neither it nor a score says what a failed guess was

T = TypeVar("T")
Items = Annotated[list[T], Field(fail_fast=True)]  # or a million bad items cost a million errors
Choices = Items[tuple[str, float]]  # (label, probability), likeliest first


@dataclass
class Token:
    id: int
    text: str  # what it adds to the text: empty for a special token or an unfinished character
    outcome: Outcome
    label: str | None = None  # how it reads alone, where that differs from `text`; part of a character as <0xE4>
    target_prob: float | None = None
    draft_prob: float | None = None
    target_top: Choices | None = None
    draft_top: Choices | None = None
    gap: float | None = None  # between the target's two highest logits here, after any noise that it picked with
    chance: float | None = None  # of being kept, when sampling by the paper's rule
    roll: float | None = None  # kept if below `chance`
    leftover_top: Choices | None = None  # what a sampled correction was drawn from
    forgiven: bool | None = None  # kept only because of lenience
    pick: str | None = None  # the label of the target's own pick at a guess, when sampling and picks are compared

    @property
    def in_text(self) -> bool:
        return self.outcome not in ("rejected", "discarded")


@dataclass
class Totals:
    """A server's counts for a whole answer, where it gives none for each step."""

    drafted: int
    accepted: int
    passes: int | None = None


@dataclass
class Copied:
    """Where suffix decoding found a step's draft. A race that is rebuilt from a score knows only that it did."""

    place: Literal["prompt", "answer", "history"] | None = None
    matched: int = 0  # tokens at the text's end that occur there too
    text: str = ""  # of those
    answer: int | None = None  # of the history's, counting from 1: the latest that has the first guess
    votes: int = 1  # how many places have the first guess
    voters: int = 1


@dataclass
class Step:
    """One pass of the target: the guesses in order, then the target's own token.

    From a server that gives no counts for each step, it is a chunk as it arrived, and its tokens are `unreported`.
    """

    tokens: Items[Token]
    draft_seconds: float
    target_seconds: float  # the rest of the step: the pass, the acceptance rule and recording
    totals: Totals | None = None  # on a lane's last step
    copied: Copied | None = None

    @property
    def seconds(self) -> float:
        return self.draft_seconds + self.target_seconds

    def count(self, *outcomes: Outcome) -> int:
        return sum(token.outcome in outcomes for token in self.tokens)

    @property
    def drafted(self) -> int:
        return self.count("accepted", "rejected", "discarded")


@dataclass
class Lane:
    steps: Items[Step] = field(default_factory=list)
    stop_reason: StopReason = "stopped"
    notes: Items[str] = field(default_factory=list)
    busy: bool | None = None  # on the lane that ends a race: whether other programs took the processor meanwhile

    def text_tokens(self) -> list[Token]:
        return [token for step in self.steps for token in step.tokens if token.in_text]


@dataclass
class PassCost:
    """A timed pass of the target over `width` tokens for each of `users` sequences."""

    users: int
    width: int
    seconds: float


@dataclass
class Setup:
    """What really ran, as opposed to what was asked for."""

    hardware: str
    quantization: str
    target_path: str
    drafter: str
    draft_path: str
    software: str
    date: str
    pass_costs: Items[PassCost] = field(default_factory=list)
    target_bytes: int | None = None  # of its weights, as loaded
    draft_bytes: int | None = None  # 0 for a drafter with no model
    served: Literal["steps", "totals", "timings"] | None = None  # on servers: how much the speculating one told
    unfair: str | None = None  # on servers: what they told that rules out a verdict
    # The drafter's passes, empty if it has no weights. Present only if these and `pass_costs` were timed when idle.
    idle_draft_costs: Items[PassCost] | None = None


@dataclass
class Run:
    settings: SavedSettings
    setup: Setup
    prompt_tokens: int
    plain: Lane = field(default_factory=Lane)
    speculative: Lane = field(default_factory=Lane)
    rendered_prompt: str | None = None  # what the target read, if not just the prompt; a long one lacks its middle
    reconstructed: bool | None = None  # not raced, but rebuilt from a score, with predicted times


@dataclass
class _Ended:
    stop_reason: str


@dataclass
class _BothLanes:
    """A run starts with empty lanes, but a file that lacks one has lost it."""

    plain: _Ended
    speculative: _Ended


def setup_fault(setup: Setup, prompt_tokens: int) -> str | None:
    if not 0 < prompt_tokens < 10**8:
        return "its prompt length is out of range."
    if not all(0 <= (size or 0) < 1e15 for size in (setup.target_bytes, setup.draft_bytes)):
        return "a model's size is out of range."
    return costs_fault(setup.pass_costs) or costs_fault(setup.idle_draft_costs or [])


def costs_fault(costs: list[PassCost]) -> str | None:
    for cost in costs:
        if not (0 < cost.users < 10**6 and 0 < cost.width < 10**6 and 1e-9 <= cost.seconds < 1e6):
            return "a pass cost is out of range."
    return None


# A step may end on an accepted guess: nothing follows the end of text.
_POSSIBLE_STEP = re.compile(
    r"plain|unreported( unreported)*|(accepted )*(accepted( bonus)?|rejected( discarded)* correction)"
)


def lane_fault(lane: Lane) -> str | None:
    for number, step in enumerate(lane.steps, 1):
        if len(step.tokens) > 256 or not _POSSIBLE_STEP.fullmatch(" ".join(t.outcome for t in step.tokens)):
            return f"step {number} has outcomes that no pass can give."
        if (totals := step.totals) and not (
            0 <= totals.accepted <= totals.drafted < 10**8 and 0 < (totals.passes or 1) < 10**8
        ):
            return f"step {number} has totals that no answer can give."
        if not (0 <= step.draft_seconds < 1e6 and 1e-9 <= step.target_seconds < 1e6):
            return f"step {number} has a time out of range."
        for token in step.tokens:
            tops = [*(token.target_top or []), *(token.draft_top or []), *(token.leftover_top or [])]
            shares = [token.target_prob, token.draft_prob, token.chance, token.roll, *(share for _, share in tops)]
            if not all(0 <= (share or 0) <= 1 for share in shares) or not 0 <= (token.gap or 0) < 1e30:
                return f"step {number} has a probability out of range."
    return None


def _fault(run: Run) -> str | None:
    return setup_fault(run.setup, run.prompt_tokens) or lane_fault(run.plain) or lane_fault(run.speculative)


FORMAT = Format("run", Run, _fault, outline=_BothLanes)
