"""Runs requests in this process."""

import gc
import math
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from specviz.backends.backend import DeviceTask, LeaseSize, T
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

if TYPE_CHECKING:
    from specviz.engine.core import Engine


class LocalBackend:
    def __init__(self) -> None:
        self._engine: Engine | None = None
        self._starting = threading.Lock()

    @property
    def engine(self) -> "Engine":
        """The engine, created on first use so that opening the page or a saved file does not import torch."""
        with self._starting:
            if self._engine is None:
                with _collector_paused():
                    from specviz.engine.core import Engine

                self._engine = Engine()
            return self._engine

    def race(self, request: Request) -> Generator[RaceEvent, None, None]:
        return self.engine.race(request)

    def describe(self, request: Request, drafts: Sequence[str]) -> Generator[DescribeEvent, None, None]:
        return self.engine.describe(request, drafts)

    def tokenize(self, request: Request) -> Work[Tokenized]:
        return self.engine.tokenize(request)

    def score(self, request: Request, scoring: Scoring) -> Generator[ScoreEvent, None, None]:
        return self.engine.score(request, scoring)

    def race_lanes(self, request: Request, jobs: Sequence[Job]) -> Generator[LaneEvent, None, None]:
        return self.engine.race_lanes(request, jobs)

    def run_on_device(self, task: DeviceTask[T], size: LeaseSize) -> Generator[T, None, None]:
        return task(self, math.inf)

    def preview(self, request: Request, drafts: Sequence[str]) -> Work[list[Preview]]:
        return self.engine.preview(request, drafts)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses GC, which slows importing torch and transformers by scanning their million long-lived objects."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
