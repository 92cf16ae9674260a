"""Fills a comparison: a warm-up, every drafter on every prompt, then other draft lengths for the leader."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from specviz import files
from specviz.compare import ranking
from specviz.compare.comparison import Candidate, Comparison, Result, Skipped
from specviz.errors import SpecvizError
from specviz.events import Finished, Job, Progress, Unfit, Work
from specviz.settings import Settings

# `engine.batch.batch_events`, or a wrapper that makes each batch a call of its own on a borrowed GPU.
Batches = Callable[[Settings, Sequence[Job]], Generator[Any, None, None]]

SWEEP = (2, 4, 8)
DETAILED_PROMPTS = 24  # later prompts keep outcomes and times, but not each position's top choices
ROOM_BYTES = files.MAX_SAVED_BYTES - 4 * files.MEGABYTE


class Measurement:
    def __init__(self, comparison: Comparison, batches: Batches) -> None:
        self._comparison, self._batches = comparison, batches
        self._seconds = 0.0  # in lanes so far
        self._bytes = len(files.to_json(files.to_data(comparison.prompts)).encode())

    def run(self) -> Work[None]:
        """Whenever it yields, the comparison is whole: so stopping keeps what has finished."""
        comparison = self._comparison
        warm_up = replace(comparison.settings, prompt="Hello", raw=True, max_new_tokens=6)
        yield from self._batch(warm_up, self._jobs(), prompt=None)
        for prompt in range(len(comparison.prompts)):
            jobs = self._jobs()
            turn = prompt % len(jobs)  # no lane is always first, or always after the same one
            yield from self._on_prompt(prompt, jobs[turn:] + jobs[:turn])
        if not comparison.results:
            raise SpecvizError(f"No prompt could be run. {comparison.skipped[0].reason}")
        leader = ranking.rank(comparison)[0]
        if leader.speedup is not None:
            for prompt in comparison.plain_results():
                jobs = [Job(leader.draft, length) for length in self._sweep()]
                yield from self._on_prompt(prompt, jobs[::-1] if prompt % 2 else jobs)
        comparison.finished = True

    def _jobs(self) -> list[Job]:
        length = self._comparison.settings.draft_length
        return [Job(), *(Job(c.name, length) for c in self._comparison.candidates if not c.error)]

    def _sweep(self) -> list[int]:
        return [length for length in SWEEP if length != self._comparison.settings.draft_length]

    def _on_prompt(self, prompt: int, jobs: list[Job]) -> Work[None]:
        try:
            settings = replace(self._comparison.settings, prompt=self._comparison.prompts[prompt].prompt)
        except SpecvizError as error:
            self._comparison.skipped.append(Skipped(prompt, str(error)))
            return
        yield from self._batch(settings, jobs, prompt)

    def _batch(self, settings: Settings, jobs: list[Job], prompt: int | None) -> Work[None]:
        with closing(self._batches(settings, jobs)) as events:
            started = time.monotonic()
            for event in events:
                if isinstance(event, Finished):
                    self._keep(event, prompt)
                    self._seconds += time.monotonic() - started if prompt is not None else 0
                    started = time.monotonic()
                elif isinstance(event, Unfit) and event.draft:
                    self._candidate(event.draft).error = event.reason
                elif isinstance(event, Unfit) and prompt is not None:
                    self._comparison.skipped.append(Skipped(prompt, event.reason))
                yield event if isinstance(event, Progress) and event.message else self._progress(prompt)

    def _keep(self, finished: Finished, prompt: int | None) -> None:
        comparison, job = self._comparison, finished.job
        if job.draft is None:
            comparison.setup = comparison.setup or finished.setup
        else:
            candidate = self._candidate(job.draft)
            candidate.drafter, candidate.path = finished.setup.drafter, finished.setup.draft_path
            candidate.weight_bytes = finished.weight_bytes
            candidate.same_tokenizer, candidate.same_vocab_size = finished.same_tokenizer, finished.same_vocab_size
        if prompt is None:
            return
        if prompt >= DETAILED_PROMPTS:
            for token in (token for step in finished.lane.steps for token in step.tokens):
                token.target_top = token.draft_top = token.leftover_top = None
        result = Result(prompt, finished.prompt_tokens, finished.lane, job.draft, job.draft_length)
        self._bytes += len(files.to_json(files.to_data(result)).encode())
        if self._bytes > ROOM_BYTES:
            raise SpecvizError("The comparison stopped here, as a larger one could not be saved and opened again.")
        comparison.results.append(result)

    def _candidate(self, name: str) -> Candidate:
        return next(candidate for candidate in self._comparison.candidates if candidate.name == name)

    def _progress(self, prompt: int | None) -> Progress:
        comparison = self._comparison
        if prompt is None:
            return Progress("Warming up")
        done = len(comparison.results)
        total = (len(comparison.prompts) - len(comparison.skipped)) * (len(self._jobs()) + len(self._sweep()))
        total = max(total, done + 1)
        message = f"Lane {done + 1} of {total}, on prompt {prompt + 1} of {len(comparison.prompts)}"
        if done:
            left = self._seconds / done * (total - done)
            message += f": about {left / 60:.0f} min left" if left > 90 else f": about {left:.0f} s left"
        return Progress(message, done / total)
