"""Measures a comparison: generates each answer and scores each drafter on it, and then races the best drafters."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from specviz.backends.backend import Backend
from specviz.comparing.answer_cache import AnswerCache, Reuse
from specviz.comparing.resume import Remaining, cannot_resume
from specviz.comparing.writer import ComparisonWriter
from specviz.drafters.history import History
from specviz.errors import ModelChanged, SpecvizError
from specviz.host import busy
from specviz.host.disk_cache import digest
from specviz.record.comparison import Comparison, GivenHistory, Skipped
from specviz.record.comparison_events import Conditions, Event
from specviz.record.events import Advanced, Described, DrafterFailed, Finished, Job, Progress, Refused, Scoring, Work
from specviz.record.results import Result
from specviz.record.scores import Answer, Score
from specviz.request.request import Request

T = TypeVar("T")
PromptWork = Generator[Progress | Advanced, None, T]

SCORING, CONFIRMING = "Scoring the drafters on prompt", "Racing to confirm, prompt"
DETAILED_PROMPTS = 24  # races on later prompts save only totals or, if unscored, steps without top-k choices
TIMED_TOKENS = 6  # tokens to regenerate, to time the target when the answer came from the cache
MARGIN = 2  # the next prompt is assumed to take up to this many times the slowest so far


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end, self.longest_prompt = time.monotonic() + seconds, 0.0

    def is_near(self) -> bool:
        return time.monotonic() + MARGIN * self.longest_prompt > self._end


class TimeLeft:
    """Estimates the time left in one phase. It ignores cached prompts, which take no time."""

    def __init__(self, stage: str, prompts: int) -> None:
        self._stage, self._prompts, self._start, self.worked = stage, prompts, time.monotonic(), 0

    def progress(self, turn: int, share: float) -> Progress:
        estimate = ""
        if self.worked:
            left = (time.monotonic() - self._start) * (self._prompts - turn - share) / (self.worked + share)
            estimate = f": about {left / 60:.0f} min left" if left > 90 else f": about {left:.0f} s left"
        return Progress(self._stage, (turn + share) / self._prompts, f" {turn + 1} of {self._prompts}{estimate}")


class Measurement:
    """Measures whatever the comparison lacks. Each result is an event, appended to `events` and applied to it."""

    def __init__(
        self,
        comparison: Comparison,
        backend: Backend,
        cache: AnswerCache | None = None,
        fresh: bool = False,
        set_aside: Collection[str] = (),
        history: History | None = None,
    ) -> None:
        """`cache` supplies answers and scores (unless `fresh`), never timings. Drafters in `set_aside` aren't raced."""
        self._comparison, self._backend, self._writer = comparison, backend, ComparisonWriter(comparison)
        self._remaining, self._reuse = Remaining(comparison), Reuse(comparison, cache, fresh)
        self._set_aside, self._given, self._cores = set_aside, history, 0
        self._revisions: dict[str, str] = {}
        self.events = self._writer.events
        self.prompts_done = 0  # a prompt counts once when scored and again when raced

    def run(self, seconds: float = math.inf) -> Work[None]:
        """The comparison is valid at every yield, so the caller may stop at any time and keep the results so far.

        Returns early, with the comparison unfinished, if the next prompt might overrun `seconds`. To guarantee progress
        it first adds at least one result; reloading earlier answers into the history does not count.
        """
        comparison, remaining = self._comparison, self._remaining
        self._deadline, self._history = Deadline(seconds), remaining.history(self._given)
        yield from self._describe()
        skipped = {each.prompt for each in comparison.skipped}
        prompts = [prompt for prompt in range(len(comparison.prompts)) if prompt not in skipped]
        if not (yield from self._phase(SCORING, prompts, self._unscored, self._score)):
            return
        if not comparison.answers and comparison.working:
            raise SpecvizError(f"No prompt could be run. {comparison.skipped[0].reason}")
        jobs, prompts = remaining.race_jobs(self._set_aside), [answer.prompt for answer in comparison.answers]
        unraced = partial(remaining.to_race, jobs=jobs)
        if (yield from self._phase(CONFIRMING, prompts, unraced, lambda prompt: self._race(prompt, unraced(prompt)))):
            self._writer.emit(Event(finished=True))

    def _describe(self) -> Work[None]:
        comparison = self._comparison
        request = comparison.settings.request().changed(history=self._history)
        with closing(self._backend.describe(request, [each.name for each in comparison.working])) as events:
            for event in events:
                if isinstance(event, Described):
                    self._take_model(event)
                elif isinstance(event, DrafterFailed):
                    self._fail(event)
                yield event if isinstance(event, Progress) else Progress("Warming up")

    def _take_model(self, model: Described) -> None:
        comparison, identity = self._comparison, digest(model.identity)
        self._revisions = model.revisions | self._revisions
        if drafter := model.candidate:
            if drafter.name in self._remaining.measured and identity != comparison.candidate(drafter.name).identity:
                raise cannot_resume(drafter.name)
            self._writer.emit(Event(drafter=replace(drafter, identity=identity)))
            return
        if comparison.answers and identity != comparison.identity:
            raise cannot_resume(comparison.settings.target)
        self._cores, setup = model.cores, comparison.setup if comparison.answers else model.setup
        self._writer.emit(Event(conditions=Conditions(setup, identity, GivenHistory.of(self._history))))

    def _request(self, prompt: int) -> Request:
        """The prompt's request, with model revisions pinned, since a Hub ref or local folder may change mid-run."""
        return self._comparison.request(prompt).changed(revisions=self._revisions, history=self._history.before(prompt))

    def _unscored(self, prompt: int) -> bool:
        needs_answer = prompt not in self._remaining.answers or (
            self._comparison.learns and prompt not in self._history
        )
        return bool(self._comparison.working and (needs_answer or self._remaining.to_score(prompt)))

    def _score(self, prompt: int) -> PromptWork[None]:
        try:
            request = self._request(prompt)
            tokenized = yield from self._backend.tokenize(request)
        except ModelChanged:
            raise
        except SpecvizError as error:
            self._writer.emit(Event(skipped=Skipped(prompt, str(error))))
            return
        if notes := [note for note in tokenized.notes if note not in self._comparison.notes]:
            self._writer.emit(Event(notes=notes))
        answer = yield from self._answer_and_score(prompt, request, self._reuse.key(request, tokenized.ids))
        if answer and answer.words and self._comparison.learns:
            text = "".join(answer.words.texts)
            self._history.add(prompt, request.conversation, tokenized.ids, answer.words.ids, text)

    def _answer_and_score(self, prompt: int, request: Request, key: object) -> PromptWork[Answer | None]:
        answer, wanted = (yield from self._known_answer(prompt, request, key)), []
        for draft in self._remaining.to_score(prompt):
            if answer and (score := self._reuse.score(key, answer, draft)):
                self._writer.add_score(prompt, draft, score)
            else:
                wanted.append(draft)
        if answer and not wanted:
            return answer
        with closing(self._backend.score(request, Scoring(tuple(wanted), answer, self._helper()))) as events:
            for event in events:
                if isinstance(event, Answer):
                    answer = event
                    self._reuse.store_answer(key, answer)
                    self._add_answer(prompt, answer)
                elif isinstance(event, Score):
                    assert answer
                    self._reuse.store_score(key, answer, event)
                    self._writer.add_score(prompt, event.draft, event)
                elif isinstance(event, Refused):
                    self._writer.emit(Event(skipped=Skipped(prompt, event.reason)))
                elif isinstance(event, DrafterFailed):
                    self._fail(event)
                else:
                    yield event
        return answer

    def _known_answer(self, prompt: int, request: Request, key: object) -> PromptWork[Answer | None]:
        """The comparison's own answer if it has everything that scoring needs, or else the cached one."""
        own = self._remaining.answers.get(prompt)
        if own and own.words and (own.words.probs or self._comparison.settings.compares_picks):
            return own
        if not (cached := self._reuse.answer(key)):
            return None
        if not own:
            prefill, step = self._reuse.times(None, cached.prompt_tokens) or (yield from self._time_target(request))
            cached = replace(cached, reading_seconds=prefill, pass_seconds=step)
        self._add_answer(prompt, cached, cached=True)
        return cached

    def _time_target(self, request: Request) -> PromptWork[tuple[float, float]]:
        brief = request.changed(max_new_tokens=min(TIMED_TOKENS, request.decoding.max_new_tokens))
        with closing(self._backend.score(brief, Scoring(()))) as events:
            for event in events:
                if isinstance(event, Answer):
                    timed = event
                else:
                    yield event if isinstance(event, Progress) else Advanced(0.0)
        self._reuse.add_times(None, timed.prompt_tokens, timed.reading_seconds, timed.pass_seconds)
        return timed.reading_seconds, timed.pass_seconds

    def _add_answer(self, prompt: int, answer: Answer, cached: bool = False) -> None:
        """Records the answer. If the prompt has one already, raises unless they match, as its scores depend on it."""
        if not (own := self._remaining.answers.get(prompt)):
            self._writer.add_answer(prompt, answer, cached)
        elif own.tokens != answer.tokens or (own.words and answer.words and own.words.ids != answer.words.ids):
            raise SpecvizError(
                f"The target did not repeat its answer to prompt {prompt + 1}, which this comparison does not hold in "
                "full. Press Compare to measure it anew."
            )

    def _race(self, prompt: int, jobs: list[Job]) -> PromptWork[None]:
        lanes = [Job(), *jobs]
        groups: dict[int, dict[Job, Result]] = defaultdict(dict)
        first = prompt % len(lanes)  # rotated, so that no lane always runs first
        with closing(self._backend.race_lanes(self._request(prompt), lanes[first:] + lanes[:first])) as events:
            for event in events:
                if isinstance(event, Finished):
                    job, done = event.job, groups[event.group]
                    done[job] = Result(prompt, event.prompt_tokens, event.lane, job.draft, job.draft_length)
                elif isinstance(event, DrafterFailed):
                    self._fail(event)
                else:
                    yield event
        for done in groups.values():
            if prompt >= DETAILED_PROMPTS:
                done = self._abridged(done)
            if finished := [done[job] for job in jobs if job in done]:
                self._writer.add_group(done[Job()], finished)

    def _abridged(self, done: dict[Job, Result]) -> dict[Job, Result]:
        comparison = self._comparison
        unscored = {job for job in done if job.draft and not comparison.can_score(comparison.candidate(job.draft))}
        stepwise = unscored and {Job(), *unscored}
        for lane in filter(None, (done[job].lane for job in stepwise)):
            for token in (token for step in lane.steps for token in step.tokens):
                token.target_top = token.draft_top = token.leftover_top = None
        return {job: result if job in stepwise else result.without_steps() for job, result in done.items()}

    def _helper(self) -> str | None:
        """The drafter to generate answers with: the smallest that has weights, or else a model-free one."""
        fitting = [candidate for candidate in self._comparison.working if candidate.same_tokenizer]
        return min(fitting, key=lambda each: each.weight_bytes or float("inf")).name if fitting else None

    def _fail(self, unfit: DrafterFailed) -> None:
        self._writer.emit(Event(drafter=replace(self._comparison.candidate(unfit.draft), error=unfit.reason)))

    def _phase(
        self, stage: str, prompts: list[int], lacks: Callable[[int], object], work: Callable[[int], PromptWork[None]]
    ) -> Work[bool]:
        """Runs `work` on each prompt for which `lacks` is true. Returns False if the deadline stopped it early."""
        left, deadline = TimeLeft(stage, len(prompts)), self._deadline
        watch, was_busy = busy.Watch(self._cores), bool(self._comparison.busy)
        for turn, prompt in enumerate(prompts):
            if not lacks(prompt):
                continue
            if deadline.is_near() and any(event.prompt is not None for event in self.events):
                return False
            share, began = 0.0, time.monotonic()
            yield left.progress(turn, share)
            with closing(work(prompt)) as events:
                for event in events:
                    share = event.fraction if isinstance(event, Advanced) else share
                    yield event if isinstance(event, Progress) else left.progress(turn, share)
            left.worked += share > 0
            self.prompts_done += 1
            deadline.longest_prompt = max(deadline.longest_prompt, time.monotonic() - began)
            if (is_busy := was_busy or (self._cores > 0 and watch.too_busy())) != bool(self._comparison.busy):
                self._writer.emit(Event(busy=is_busy))
        return True
