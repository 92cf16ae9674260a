"""How a comparison changes: an append-only list of events, and the one reducer that applies them.

A measurement emits the events, a worker sends them to the server, and the page stores them without parsing them.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from specviz.host.busy import NOTE as BUSY_NOTE
from specviz.prompts import Prompt
from specviz.record.comparison import FORMAT, MOST_DRAFTERS, MOST_NOTES, Candidate, Comparison, GivenHistory, Skipped
from specviz.record.formats import Format
from specviz.record.results import Result
from specviz.record.run import Items, Setup
from specviz.record.scores import Answer, Score


@dataclass(frozen=True)
class Conditions:
    setup: Setup | None = None
    identity: str | None = None
    history: GivenHistory | None = None


@dataclass(frozen=True)
class Removal:
    drafts: Items[str]
    unscored: Items[int]  # prompts that the removed drafters had not finished. All drafters' scores on them are dropped


@dataclass(frozen=True)
class Event:
    """One change, named by the field that is set."""

    conditions: Conditions | None = None  # the target was loaded
    drafter: Candidate | None = None  # a drafter was loaded or failed
    notes: Items[str] | None = None
    answer: Answer | None = None
    cached: bool | None = None  # set along with `answer` if that came from the cache
    score: Score | None = None
    results: Items[Result] | None = None  # on one prompt
    skipped: Skipped | None = None
    busy: bool | None = None
    finished: bool | None = None
    removal: Removal | None = None

    @property
    def prompt(self) -> int | None:
        """The index of the prompt that the event is about, or None if it is about the whole comparison."""
        item = self.results[0] if self.results else self.answer or self.score or self.skipped
        return item.prompt if item else None


def apply(comparison: Comparison, event: Event) -> None:
    """The only function that changes a comparison.

    It appends to the answers, scores, results and skipped prompts in place. Other fields are replaced and never
    mutated, so copies of a comparison may share them.
    """
    match event:
        case Event(conditions=Conditions() as conditions):
            vars(comparison).update(vars(conditions))
        case Event(drafter=Candidate() as drafter):
            comparison.candidates = [drafter if each.name == drafter.name else each for each in comparison.candidates]
        case Event(notes=list(notes)):
            comparison.notes = list(dict.fromkeys([*comparison.notes, *notes]))[:MOST_NOTES]
        case Event(answer=Answer() as answer):
            comparison.answers.append(answer)
        case Event(score=Score() as score):
            comparison.scores.append(score)
        case Event(results=list(results)):
            comparison.results.extend(results)
        case Event(skipped=Skipped() as skipped):
            comparison.skipped.append(skipped)
        case Event(busy=bool(busy)):
            others = [note for note in comparison.notes if note != BUSY_NOTE]
            comparison.busy, comparison.notes = busy or None, [*[BUSY_NOTE] * busy, *others][:MOST_NOTES]
        case Event(finished=True):
            comparison.finished = True
        case Event(removal=Removal() as removal):
            rest, unscored = comparison.without(removal.drafts), set(removal.unscored)
            vars(comparison).update(vars(rest), scores=[each for each in rest.scores if each.prompt not in unscored])


@dataclass
class EventLog:
    start: Comparison  # with no prompts and no results
    prompts: Items[Prompt]
    events: Items[Event]

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        """A log that reduces to `comparison`."""
        events = [
            *(Event(answer=answer) for answer in comparison.answers),
            *(Event(score=score) for score in comparison.scores),
            *(Event(results=list(group)) for _, group in groupby(comparison.results, lambda result: result.prompt)),
            *(Event(skipped=skipped) for skipped in comparison.skipped),
        ]
        return cls(_without_results(comparison, []), comparison.prompts, events)

    def reduced(self) -> Comparison:
        comparison = _without_results(self.start, self.prompts)
        for event in self.events:
            apply(comparison, event)
        return comparison


def _without_results(comparison: Comparison, prompts: list[Prompt]) -> Comparison:
    return replace(comparison, prompts=prompts, answers=[], scores=[], results=[], skipped=[])


def _fault(log: EventLog) -> str | None:
    """Why the log is invalid, or None. Removals are counted before reducing, as each scans the whole comparison."""
    if sum(event.removal is not None for event in log.events) > MOST_DRAFTERS:
        return "it removes more drafters than a comparison can have."
    return FORMAT.fault(log.start) or FORMAT.fault(log.reduced())


LOG_FORMAT = Format("comparison-events", EventLog, _fault)


def parse(data: bytes) -> Comparison:
    """Reads either an event log or a saved comparison, with the same validation."""
    return LOG_FORMAT.parse(data).reduced() if LOG_FORMAT.claims(data) else FORMAT.parse(data)
