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
# Ranges are checked only as a file is read. They keep every sum and ratio of a hostile file finite.
Count = Annotated[int, Field(ge=0, lt=10**10)]
PromptTokens = Annotated[int, Field(gt=0, lt=10**8)]
Bytes = Annotated[int, Field(ge=0, lt=10**15)]
Seconds = Annotated[float, Field(ge=0, lt=1e7)]
Duration = Annotated[float, Field(ge=1e-9, lt=1e7)]  # seconds that are divided by
Probability = Annotated[float, Field(ge=0, le=1)]
Choices = Items[tuple[str, Probability]]  # (label, probability), likeliest first


@dataclass
class Token:
    id: int
    text: str  # what it adds to the text: empty for a special token or an unfinished character
    outcome: Outcome
    label: str | None = None  # how it reads alone, where that differs from `text`; part of a character as <0xE4>
    target_prob: Probability | None = None
    draft_prob: Probability | None = None
    target_top: Choices | None = None
    draft_top: Choices | None = None
    # Between the target's two highest logits here, after any noise that it picked with.
    gap: Annotated[float, Field(ge=0, lt=1e30)] | None = None
    chance: Probability | None = None  # of being kept, when sampling by the paper's rule
    roll: Probability | None = None  # kept if below `chance`
    leftover_top: Choices | None = None  # what a sampled correction was drawn from
    forgiven: bool | None = None  # kept only because of lenience
    pick: str | None = None  # the label of the target's own pick at a guess, when sampling and picks are compared

    @property
    def in_text(self) -> bool:
        return self.outcome not in ("rejected", "discarded")


@dataclass
class Totals:
    """A server's counts for a whole answer, where it gives none for each step."""

    drafted: Count
    accepted: Count
    passes: Count | None = None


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

    tokens: Annotated[Items[Token], Field(max_length=256)]
    draft_seconds: Seconds
    target_seconds: Duration  # the rest of the step: the pass, the acceptance rule and recording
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

    users: Annotated[int, Field(gt=0, lt=10**6)]
    width: Annotated[int, Field(gt=0, lt=10**6)]
    seconds: Duration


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
    target_bytes: Bytes | None = None  # of its weights, as loaded
    draft_bytes: Bytes | None = None  # 0 for a drafter with no model
    served: Literal["steps", "totals", "timings"] | None = None  # on servers: how much the speculating one told
    unfair: str | None = None  # on servers: what they told that rules out a verdict
    # The drafter's passes, empty if it has no weights. Present only if these and `pass_costs` were timed when idle.
    idle_draft_costs: Items[PassCost] | None = None


@dataclass
class Run:
    settings: SavedSettings
    setup: Setup
    prompt_tokens: PromptTokens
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


# A step may end on an accepted guess: nothing follows the end of text.
_POSSIBLE_STEP = re.compile(
    r"plain|unreported( unreported)*|(accepted )*(accepted( bonus)?|rejected( discarded)* correction)"
)


def lane_fault(lane: Lane) -> str | None:
    for number, step in enumerate(lane.steps, 1):
        if not _POSSIBLE_STEP.fullmatch(" ".join(t.outcome for t in step.tokens)):
            return f"step {number} has outcomes that no pass can give."
        if step.totals and step.totals.accepted > step.totals.drafted:
            return f"step {number} has totals that no answer can give."
    return None


def _fault(run: Run) -> str | None:
    return lane_fault(run.plain) or lane_fault(run.speculative)


FORMAT = Format("run", Run, _fault, outline=_BothLanes)
