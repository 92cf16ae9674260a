"""Emits a comparison's events, and keeps it small enough to be saved and opened again."""

from collections.abc import Iterable
from dataclasses import replace

from specviz.errors import SpecvizError
from specviz.host.files import MEGABYTE
from specviz.record import formats
from specviz.record.comparison import Comparison
from specviz.record.comparison_events import Event, apply
from specviz.record.results import Result
from specviz.record.scores import Answer, Score

ROOM_BYTES = formats.MAX_SAVED_BYTES - MEGABYTE
# The share of ROOM_BYTES for token-level detail, which only playback needs. Past it, only totals are saved.
PLAYBACK_BYTES = 12 * MEGABYTE
FIGURES_BYTES = 5000  # reserved for each prompt's totals: enough for the most drafters, all raced, at 128 tokens


class ComparisonWriter:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self.events: list[Event] = []
        self._bytes = _size(comparison)
        room = min(PLAYBACK_BYTES, ROOM_BYTES - _size(comparison.prompts) - FIGURES_BYTES * len(comparison.prompts))
        details = [
            *(answer.words for answer in comparison.answers),
            *(score.misses for score in comparison.scores),
            *(result.lane for result in comparison.results),
        ]
        self._playback_left = room - sum(map(_size, details))
        self._next_group = {
            result.prompt: result.heat + 1 for result in sorted(comparison.results, key=lambda r: r.heat)
        }

    def emit(self, event: Event) -> None:
        self._bytes += _size(event) + 1
        if self._bytes > ROOM_BYTES and event.prompt is not None:
            raise SpecvizError("The comparison stopped here, as a larger one could not be saved and opened again.")
        self.events.append(event)
        apply(self._comparison, event)

    def add_answer(self, prompt: int, answer: Answer, cached: bool = False) -> None:
        words = answer.words
        if words and self._comparison.settings.compares_picks:
            words = replace(words, probs=None)
        answer = replace(answer, prompt=prompt, words=words if self._reserve(words) else None)
        self.emit(Event(answer=answer, cached=cached or None))

    def add_score(self, prompt: int, draft: str, score: Score) -> None:
        misses = score.misses if self._reserve(score.misses) else None
        self.emit(Event(score=replace(score, prompt=prompt, draft=draft, misses=misses)))

    def add_group(self, plain: Result, speculative: Iterable[Result]) -> None:
        """Adds a group of lanes that ran interleaved on one prompt."""
        group = self._next_group.get(plain.prompt, 0)
        self._next_group[plain.prompt] = group + 1
        results = (each if self._reserve(each.lane) else each.without_steps() for each in (plain, *speculative))
        self.emit(Event(results=[replace(result, heat=group) for result in results]))

    def _reserve(self, detail: object) -> bool:
        if self._playback_left >= 0:
            self._playback_left -= _size(detail)
        return self._playback_left >= 0


def _size(value: object) -> int:
    return len(formats.to_json(formats.to_data(value)).encode())
