"""Answers and scores in the disk cache, as JSON. All can be recomputed, so a corrupt entry is just a cache miss."""

import zlib
from collections import defaultdict
from dataclasses import replace
from statistics import median
from typing import Any, Self, TypeVar, cast

import numpy as np

from specviz import drafters
from specviz.host.disk_cache import DiskCache, digest
from specviz.record import formats
from specviz.record.comparison import Comparison
from specviz.record.scores import Answer, Score
from specviz.request.request import Request

T = TypeVar("T")

TIMED_PROMPTS = 3  # cached results reuse this run's median times once this many prompts of similar length are timed


class AnswerCache:
    def __init__(self, disk: DiskCache) -> None:
        self._disk = disk

    @classmethod
    def on_disk(cls) -> Self:
        return cls(DiskCache())

    def get(self, key: object, shape: type[T]) -> T | None:
        """The value stored under `key`. Keys are compared by their repr."""
        if (data := self._disk.read(key)) is None:
            return None
        try:
            owner, _, text = zlib.decompress(data.tobytes()).partition(b" ")
            return formats.adapter(cast(Any, shape)).validate_json(text) if owner.decode() == digest(key) else None
        except (zlib.error, ValueError):
            return None

    def put(self, key: object, value: object) -> None:
        text = f"{digest(key)} {formats.to_json(formats.to_data(value))}"
        list(self._disk.write(key, np.frombuffer(zlib.compress(text.encode()), np.uint8)))


class Reuse:
    """One measurement's use of the cache. Cached times may be from a busier machine, so fresh ones replace them."""

    def __init__(self, comparison: Comparison, cache: AnswerCache | None, fresh: bool) -> None:
        self._comparison, self._cache, self._fresh = comparison, cache, fresh
        # Keyed by drafter (None for the target) and by the prompt's length, bucketed in powers of two.
        self._times: dict[tuple[str | None, int], list[tuple[float, ...]]] = defaultdict(list)

    def key(self, request: Request, ids: list[int]) -> object:
        """Everything that determines the target's answer."""
        sampling = request.sampling
        sampling = replace(sampling, draft_sampling="shared", seed=None if sampling.greedy else sampling.seed)
        return self._comparison.identity, ids, sampling, request.decoding.max_new_tokens

    def answer(self, key: object) -> Answer | None:
        """The cached answer. Its times are stale, and the caller must replace them."""
        return self._get(("answer", key), Answer)

    def score(self, key: object, answer: Answer, draft: str) -> Score | None:
        """The cached score with this run's times, or None until the drafter has been timed on similar prompts.

        Timing a drafter costs about as much as scoring it, so until then the caller simply scores it again.
        """
        if drafters.named(draft).learns:  # its score depends on the earlier prompts
            return None
        times = self.times(draft, answer.prompt_tokens)
        if not times or not (score := self._get(self._score_key(key, answer, draft), Score)):
            return None
        return replace(score, reading_seconds=times[0], guess_seconds=times[1], draft_seconds=times[2] or None)

    def store_answer(self, key: object, answer: Answer) -> None:
        self.add_times(None, answer.prompt_tokens, answer.reading_seconds, answer.pass_seconds)
        self._put(("answer", key), answer)

    def store_score(self, key: object, answer: Answer, score: Score) -> None:
        times = score.reading_seconds, score.guess_seconds, score.draft_seconds or 0.0
        self.add_times(score.draft, answer.prompt_tokens, *times)
        self._put(self._score_key(key, answer, score.draft), score)

    def add_times(self, draft: str | None, prompt_tokens: int, prefill_seconds: float, *others: float) -> None:
        samples = self._times[draft, prompt_tokens.bit_length()]
        if len(samples) < TIMED_PROMPTS:
            samples.append((prefill_seconds / prompt_tokens, *others))

    def times(self, draft: str | None, prompt_tokens: int) -> tuple[float, ...] | None:
        """The medians of the times given to `add_times`, with prefill scaled to this prompt. None if too few."""
        samples = self._times[draft, prompt_tokens.bit_length()]
        if len(samples) < TIMED_PROMPTS:
            return None
        each_token, *others = map(median, zip(*samples, strict=True))
        return round(each_token * prompt_tokens, 7), *others

    def _score_key(self, key: object, answer: Answer, draft: str) -> object:
        """A score's cache key. It has the answer's token ids, since regenerating can break a near tie the other way."""
        settings = self._comparison.settings
        rule = None if settings.greedy else settings.draft_sampling
        return "score", key, answer.words and answer.words.ids, self._comparison.candidate(draft).identity, rule

    def _get(self, key: object, shape: type[T]) -> T | None:
        return self._cache.get(key, shape) if self._cache and not (self._fresh or self._comparison.served) else None

    def _put(self, key: object, value: object) -> None:
        if self._cache and not self._comparison.served:  # there is no way to identify a server's weights
            self._cache.put(key, value)
