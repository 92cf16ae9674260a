"""What the page, the commands and a comparison ask of whatever runs the models."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from specviz.record.events import (
    DescribeEvent,
    Job,
    LaneEvent,
    Preview,
    Progress,
    RaceEvent,
    ScoreEvent,
    Scoring,
    Tokenized,
    Work,
)
from specviz.request.request import Request

T = TypeVar("T")


class Racer(Protocol):
    """All that a pair of servers can do. Closing a generator stops its work."""

    def race(self, request: Request) -> Generator[RaceEvent, None, None]: ...


class Backend(Racer, Protocol):
    def describe(self, request: Request, drafts: Sequence[str]) -> Generator[DescribeEvent, None, None]:
        """Loads the target and then each drafter."""

    def tokenize(self, request: Request) -> Work[Tokenized]:
        """With the target's tokenizer alone."""

    def score(self, request: Request, scoring: Scoring) -> Generator[ScoreEvent, None, None]:
        """The target's answer, unless it is given, and then each drafter's score against it."""

    def race_lanes(self, request: Request, jobs: Sequence[Job]) -> Generator[LaneEvent, None, None]:
        """Several lanes on one conversation. Each job brings its own drafter."""


@dataclass(frozen=True)
class LeaseSize:
    """Counts of work, each on one prompt of about that size."""

    prompt_bytes: float
    new_tokens: int
    plain_lanes: int = 0
    speculative_lanes: int = 0
    scores: int = 0
    overran: bool = False  # it is what a lease that was too short left undone


# Takes a back end, and the seconds for which it is lent. It and its events must pickle.
DeviceTask = Callable[[Backend, float], Generator[T, None, None]]


class DeviceHost(Racer, Protocol):
    """What the page's server has. Its device may exist only for a while, and in another process."""

    def run_on_device(self, task: DeviceTask[T], size: LeaseSize) -> Generator[T | Progress, None, None]:
        """Runs `task` where the device is, perhaps for less time than work of that size needs."""

    def preview(self, request: Request, drafts: Sequence[str]) -> Work[list[Preview]]:
        """The target and then each drafter, with no weights downloaded."""
