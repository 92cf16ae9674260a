"""Measures a comparison on a device that is lent for a while, perhaps in another process."""

import functools
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from specviz.backends.backend import Backend, DeviceHost, LeaseSize
from specviz.comparing.measure import Measurement
from specviz.record.comparison import GROWING, Comparison
from specviz.record.events import Progress, Work


@dataclass(frozen=True)
class Grown:
    """A comparison whose growing lists hold only what is new."""

    news: Comparison
    reused: dict[str, int]


class LeasedMeasurement:
    """A copy is measured where the device is, and this comparison follows it. It takes as many leases as it needs."""

    def __init__(self, comparison: Comparison, host: DeviceHost, **options: Any) -> None:
        """`options` are for the `Measurement`."""
        self._comparison, self._host, self._options = comparison, host, options
        self.changes = 0  # rises whenever the comparison has changed
        self.reused = {"answers": 0}

    def run(self) -> Work[None]:
        comparison = self._comparison
        while not comparison.finished:
            task = functools.partial(_measure, _from(comparison, dict.fromkeys(GROWING, 0)), self._options)
            with closing(self._host.run_on_device(task, _lease_size(comparison, overran=self.changes > 0))) as events:
                for event in events:
                    if isinstance(event, Grown):
                        self._follow(event)
                    else:
                        yield event

    def _follow(self, grown: Grown) -> None:
        self.changes, self.reused = self.changes + 1, grown.reused
        for name, value in vars(grown.news).items():
            if name in GROWING:
                getattr(self._comparison, name).extend(value)
            elif name != "prompts":
                setattr(self._comparison, name, value)


def _measure(
    comparison: Comparison, options: dict[str, Any], backend: Backend, seconds: float
) -> Generator[Progress | Grown, None, None]:
    measurement, sent, done = Measurement(comparison, backend, **options), comparison.counts(), 0

    def grown() -> Grown:
        nonlocal sent, done
        news = replace(_from(comparison, sent), prompts=[])
        sent, done = comparison.counts(), measurement.prompts_done
        return Grown(news, dict(measurement.reused))

    with closing(measurement.run(seconds)) as work:
        for progress in work:
            if measurement.prompts_done > done:
                yield grown()
            yield progress
    yield grown()


def _from(comparison: Comparison, starts: dict[str, int]) -> Comparison:
    """A copy that later changes leave alone, with each growing list from that place on."""
    lists = {name: getattr(comparison, name)[start:] for name, start in starts.items()}
    return replace(comparison, candidates=[replace(each) for each in comparison.candidates], **lists)


def _lease_size(comparison: Comparison, overran: bool) -> LeaseSize:
    """At most what is left. An answer is written with a drafter's help, so it counts as a speculative lane."""
    prompts = len(comparison.prompts) - len(comparison.skipped)
    working = [each for each in comparison.candidates if not each.error]
    unscorable = [each for each in working if comparison.settings.lenient or not each.same_tokenizer]
    scorable = len(working) - len(unscorable)
    scores = max(0, prompts * scorable - len(comparison.scores))
    races = prompts * (len(unscorable) + min(comparison.confirm, scorable))
    if not scores:  # until then, a new drafter may yet take the lead
        races = max(0, races - sum(result.draft is not None for result in comparison.results))
    return LeaseSize(
        prompt_bytes=fmean(len(repr(prompt).encode()) for prompt in comparison.prompts),
        new_tokens=comparison.settings.max_new_tokens,
        plain_lanes=min(races, prompts),
        speculative_lanes=races + prompts - len(comparison.answers),
        scores=scores,
        overran=overran,
    )
