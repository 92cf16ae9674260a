"""The engine's entry point. It owns the loaded models, and lets one job use the device at a time."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import TypeVar

from specviz.drafters.runtime import load_drafter
from specviz.engine.decoding.drafter import Placement
from specviz.engine.hardware import OUT_OF_MEMORY, is_out_of_memory
from specviz.engine.jobs.describe import describe_events
from specviz.engine.jobs.lanes import lane_events
from specviz.engine.jobs.preview import preview
from specviz.engine.jobs.race import race_events
from specviz.engine.jobs.score import score_events, tokenize
from specviz.engine.models.store import ModelStore
from specviz.errors import SpecvizError
from specviz.record.events import (
    DescribeEvent,
    Job,
    LaneEvent,
    Preview,
    RaceEvent,
    ScoreEvent,
    Scoring,
    Tokenized,
    Work,
)
from specviz.request.request import Request

T = TypeVar("T")
R = TypeVar("R")


class Engine:
    def __init__(self) -> None:
        self.store = ModelStore()
        # Held while an event is computed, and never across a yield. So an abandoned generator cannot leave it locked,
        # and a cancelled race's last step cannot overlap the next race's first step and distort its timing.
        self._device = threading.Lock()

    def race(self, request: Request) -> Generator[RaceEvent, None, None]:
        return self.run(race_events(self.store, request))

    def describe(self, request: Request, drafts: Sequence[str]) -> Generator[DescribeEvent, None, None]:
        return self.run(describe_events(self.store, request, drafts))

    def tokenize(self, request: Request) -> Work[Tokenized]:
        """Does not use the GPU, so it can run outside a ZeroGPU call."""
        return self.run(tokenize(self.store, request))

    def score(self, request: Request, scoring: Scoring) -> Generator[ScoreEvent, None, None]:
        return self.run(score_events(self.store, request, scoring))

    def race_lanes(self, request: Request, jobs: Sequence[Job]) -> Generator[LaneEvent, None, None]:
        return self.run(lane_events(self.store, request, jobs))

    def preview(self, request: Request, drafts: Sequence[str]) -> Work[list[Preview]]:
        return self.run(preview(request, drafts))

    def preload(self, request: Request) -> Work[None]:
        """Loads the request's models without warming them up, so it can run outside a ZeroGPU call."""
        target = yield from self.store.target(request.target, request.loading, warm=False)
        yield from load_drafter(request.drafter, Placement(self.store, request, target, warm=False))

    def run(self, work: Generator[T, None, R]) -> Generator[T, None, R]:
        """Runs `work`, holding the device lock for each step. Turns an out-of-memory error into a `SpecvizError`."""
        with closing(work):
            while True:
                try:
                    with self._device:
                        event = next(work)
                except StopIteration as done:
                    return done.value
                except Exception as error:
                    if not is_out_of_memory(error):
                        raise
                    break
                yield event
        # Outside the handler, whose traceback would keep the tensors alive.
        with self._device:
            self.store.release_memory()
        raise SpecvizError(OUT_OF_MEMORY)
