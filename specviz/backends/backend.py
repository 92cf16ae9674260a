"""The interfaces through which the page, the commands and comparisons run models."""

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
    """A back end that can only race, such as a pair of servers. Closing the generator stops the race."""

    def race(self, request: Request) -> Generator[RaceEvent, None, None]: ...


class Backend(Racer, Protocol):
    def describe(self, request: Request, drafts: Sequence[str]) -> Generator[DescribeEvent, None, None]:
        """Loads the target and then each drafter."""

    def tokenize(self, request: Request) -> Work[Tokenized]:
        """Tokenizes the conversation for the target, without running a forward pass."""

    def score(self, request: Request, scoring: Scoring) -> Generator[ScoreEvent, None, None]:
        """Generates the target's answer, unless `scoring` has one, and then scores each drafter against it."""

    def race_lanes(self, request: Request, jobs: Sequence[Job]) -> Generator[LaneEvent, None, None]:
        """Races several lanes on one conversation. Each job names its own drafter."""


@dataclass(frozen=True)
class LeaseSize:
    """The work that a device lease must cover. Each lane or score is on one prompt of about the given size."""

    prompt_bytes: float
    new_tokens: int
    plain_lanes: int = 0
    speculative_lanes: int = 0
    scores: int = 0
    overran: bool = False  # the work is left over from an earlier lease that ran out of time


# Called with a back end and the length of the lease in seconds. The task and its events must pickle.
DeviceTask = Callable[[Backend, float], Generator[T, None, None]]


class DeviceHost(Racer, Protocol):
    """The web app's back end. Its device may be leased for a limited time, and may be in another process."""

    def run_on_device(self, task: DeviceTask[T], size: LeaseSize) -> Generator[T | Progress, None, None]:
        """Runs `task` in the process that has the device. The lease may be shorter than `size` needs."""

    def preview(self, request: Request, drafts: Sequence[str]) -> Work[list[Preview]]:
        """Inspects the target and then each drafter, without downloading weights."""
