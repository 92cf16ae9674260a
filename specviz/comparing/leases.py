"""Measures a comparison on a time-limited lease of a device, such as a ZeroGPU worker in another process."""

import functools
from collections.abc import Generator
from contextlib import closing
from statistics import fmean
from typing import Any

from specviz.backends.backend import Backend, DeviceHost, LeaseSize
from specviz.comparing.measure import Measurement
from specviz.record.comparison import Comparison
from specviz.record.comparison_events import Event, EventLog, apply
from specviz.record.events import Progress, Work


class LeasedMeasurement:
    """Takes leases until the comparison is finished. Each gets the event log so far, and returns its new events."""

    def __init__(self, comparison: Comparison, host: DeviceHost, **options: Any) -> None:
        """`options` are passed to each lease's `Measurement` as keyword arguments."""
        self._comparison, self._host, self._options = comparison, host, options
        self.log = EventLog.of(comparison)
        self.batches = 0  # batches of events received: one per prompt, and one at the end of each lease

    def run(self) -> Work[None]:
        comparison, task = self._comparison, functools.partial(_measure, self.log, self._options)
        while not comparison.finished:
            with closing(self._host.run_on_device(task, _lease_size(comparison, overran=self.batches > 0))) as sent:
                for message in sent:
                    if isinstance(message, Progress):
                        yield message
                        continue
                    self.batches += 1
                    self.log.events += message
                    for event in message:
                        apply(comparison, event)


def _measure(
    log: EventLog, options: dict[str, Any], backend: Backend, seconds: float
) -> Generator[Progress | list[Event], None, None]:
    """Measures for one lease. Yields events a whole prompt at a time, so a cut-off lease leaves no prompt half done."""
    measurement, sent, done = Measurement(log.reduced(), backend, **options), 0, 0
    with closing(measurement.run(seconds)) as work:
        for progress in work:
            if measurement.prompts_done > done:
                yield measurement.events[sent:]
                sent, done = len(measurement.events), measurement.prompts_done
            yield progress
    yield measurement.events[sent:]


def _lease_size(comparison: Comparison, overran: bool) -> LeaseSize:
    """An upper bound on the remaining work. A missing answer counts as a speculative lane, as a drafter is used."""
    prompts = len(comparison.prompts) - len(comparison.skipped)
    scorable = sum(map(comparison.can_score, comparison.working))
    scores = max(0, prompts * scorable - len(comparison.scores))
    races = prompts * (len(comparison.working) - scorable + min(comparison.confirm, scorable))
    if not scores:  # while scores are missing, the drafters that will be raced can still change
        races = max(0, races - sum(result.draft is not None for result in comparison.results))
    return LeaseSize(
        prompt_bytes=fmean(len(repr(prompt).encode()) for prompt in comparison.prompts),
        new_tokens=comparison.settings.max_new_tokens,
        plain_lanes=min(races, prompts),
        speculative_lanes=races + prompts - len(comparison.answers),
        scores=scores,
        overran=overran,
    )
