"""What the engine yields while it works. Events are plain data, so they cross a process boundary."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from specviz.record.comparison import Candidate
from specviz.record.run import Lane, LaneName, Run, Setup, Step, StopReason
from specviz.record.scores import Answer, Score

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """Work outside the lanes' clocks: downloading, loading, warming up."""

    stage: str
    fraction: float | None = None
    detail: str = ""  # what changes within the stage
    lasting: bool = False  # long enough to be worth a line in a log

    @property
    def text(self) -> str:
        return self.stage + self.detail


@dataclass(frozen=True)
class Stepped:
    lane: LaneName
    step: Step
    stop_reason: StopReason | None = None
    note: str | None = None
    busy: bool | None = None

    def add_to(self, lane: Lane) -> None:
        lane.steps.append(self.step)
        lane.stop_reason = self.stop_reason or lane.stop_reason
        lane.busy = self.busy or lane.busy
        if self.note and self.note not in lane.notes:
            lane.notes.append(self.note)


@dataclass(frozen=True)
class Job:
    """One lane of a comparison. With no `draft` it is the plain one."""

    draft: str | None = None
    draft_length: int | Literal["auto"] | None = None


@dataclass(frozen=True)
class Tokenized:
    """A conversation as the target's tokens."""

    ids: list[int]
    notes: tuple[str, ...] = ()  # on what its template left out


@dataclass(frozen=True)
class Scoring:
    """One prompt's drafters to score. With no `answer` the target first writes one, sped up by the `helper` drafter."""

    drafts: tuple[str, ...]
    answer: Answer | None = None
    helper: str | None = None


@dataclass(frozen=True)
class Finished:
    job: Job
    lane: Lane
    prompt_tokens: int
    group: int = 0  # lanes of one group took turns with each other, and each group has a plain lane


@dataclass(frozen=True)
class Described:
    """The target as loaded or, with a `candidate`, a drafter."""

    identity: str  # changes with all that decides what it writes and how fast
    setup: Setup
    candidate: Candidate | None = None
    cores: int = 0  # of the processor, that the target needs to itself
    revisions: dict[str, str] = field(default_factory=dict)  # of its model's files, by the name that was asked for


@dataclass(frozen=True)
class Unfit:
    """A drafter that failed."""

    draft: str
    reason: str


@dataclass(frozen=True)
class Refused:
    """A prompt that the target would not take, where only asking could tell."""

    reason: str


@dataclass(frozen=True)
class Advanced:
    """The share of one prompt's work that is done."""

    fraction: float


@dataclass(frozen=True)
class Preview:
    """A model as its config and tokenizer describe it."""

    name: str
    parameters: int = 0
    weight_bytes: int = 0
    fits: bool = True
    same_tokenizer: bool | None = None
    error: str | None = None


# A race is any number of Progress, then a Run with empty lanes, then its steps.
RaceEvent = Progress | Run | Stepped
LaneEvent = Progress | Advanced | Finished | Unfit
DescribeEvent = Progress | Described | Unfit
ScoreEvent = Progress | Advanced | Answer | Score | Unfit | Refused
Work = Generator[Progress, None, T]


def filling(events: Iterable[RaceEvent]) -> Iterator[RaceEvent]:
    """The same events, with each step added to the run that came before it."""
    for event in events:
        if isinstance(event, Run):
            run = event
        elif isinstance(event, Stepped):
            event.add_to(getattr(run, event.lane))
        yield event


def collect(events: Iterable[RaceEvent]) -> Run:
    (run,) = [event for event in filling(events) if isinstance(event, Run)]
    return run


def finish(work: Work[T]) -> T:
    """The result of `work`, with its progress unreported."""
    try:
        while True:
            next(work)
    except StopIteration as done:
        return done.value
