"""Turns a running race's events into the views that are streamed to the page."""

from collections.abc import Generator
from contextlib import closing

from specviz.analysis.run import metrics
from specviz.backends.backend import Racer
from specviz.record import formats
from specviz.record.events import Progress, Stepped, accumulating
from specviz.record.run import LANES, Run
from specviz.request.request import Request
from specviz.ui.views.run import View, head, reading


class LiveRace:
    """Runs a race and builds its views. Steps are an append-only list of JSON strings, to keep Gradio's diffs cheap."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.run: Run | None = None
        self._steps: list[str] = []

    def updates(self, backend: Racer) -> Generator[Progress | None, None, None]:
        series = {name: metrics.Series() for name in LANES}
        yield Progress("Starting")
        with closing(backend.race(self._request)) as events:
            for event in accumulating(events):
                if isinstance(event, Run):
                    self.run = event
                elif isinstance(event, Stepped):
                    point = series[event.lane].add(event.step)
                    self._steps.append(formats.to_json([event.lane, formats.to_data(event.step), point]))
                yield event if isinstance(event, Progress) else None

    def view(self) -> View | None:
        if self.run is None:
            return None
        head_text, reading_text = formats.to_json(head(self.run)), formats.to_json(reading(self.run))
        return {"head": head_text, "steps": list(self._steps), "reading": reading_text}
