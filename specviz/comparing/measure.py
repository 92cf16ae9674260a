"""Fills a comparison: every prompt is answered and every drafter scored, and then the leaders are really raced."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

from specviz import drafters
from specviz.analysis.comparison import pricing
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.ranking import rank
from specviz.backends.backend import Backend
from specviz.comparing.answer_cache import AnswerCache
from specviz.comparing.timings import Timings
from specviz.comparing.writer import ComparisonWriter
from specviz.drafters.history import History
from specviz.errors import ModelChanged, SpecvizError, quoted
from specviz.host import busy
from specviz.host.disk_cache import digest
from specviz.record.comparison import Candidate, Comparison, GivenHistory
from specviz.record.events import Advanced, Described, Finished, Job, Progress, Refused, Scoring, Unfit, Work
from specviz.record.results import Result
from specviz.record.scores import Answer, Score
from specviz.request.request import Request

T = TypeVar("T")
PromptWork = Generator[Progress | Advanced, None, T]

SCORING, CONFIRMING = "Scoring the drafters on prompt", "Racing to confirm, prompt"
DETAILED_PROMPTS = 24  # a later prompt's race is played from its score or, failing that, without its top choices
TIMED_TOKENS = 6  # of an answer from the cache, written again for their times
MARGIN = 2  # the next prompt may take this many times the longest so far


def cannot_grow(model: str) -> SpecvizError:
    return SpecvizError(
        f"Nothing can be added to this comparison: the weights of {model}, the hardware or the software may have "
        "changed since it was measured. Press Compare to measure it anew."
    )


class Measurement:
    """Does only what the comparison lacks, and leaves what it holds as it is."""

    def __init__(
        self,
        comparison: Comparison,
        backend: Backend,
        cache: AnswerCache | None = None,
        fresh: bool = False,
        set_aside: Collection[str] = (),
        history: History | None = None,
    ) -> None:
        """`cache` supplies answers and scores, unless `fresh`, and never a time. Drafters `set_aside` are not raced."""
        self._comparison, self._backend, self._writer = comparison, backend, ComparisonWriter(comparison)
        self._cache, self._fresh, self._set_aside = cache, fresh, set_aside
        self._answers = {answer.prompt: answer for answer in comparison.answers}  # this and the next two as it began
        self._scored = {(score.prompt, score.draft) for score in comparison.scores}
        self._raced = {(result.prompt, Job(result.draft, result.draft_length)) for result in comparison.results}
        self._timings, self._cores = Timings(), 0
        self._history = History(history.given, history.name) if history else History()  # a copy, as it is added to
        self._revisions: dict[str, str] = {}
        self._deadline, self._longest = math.inf, 0.0
        self._counts_at_start = comparison.counts()
        self.prompts_done = 0  # counted once for scoring, and again for racing
        self.reused = {"answers": 0}

    def run(self, seconds: float = math.inf) -> Work[None]:
        """Whenever it yields, the comparison is whole: so stopping keeps what has finished.

        It stops by itself, unfinished, before a prompt that might outlast `seconds`, but never before it has added a
        result: reading earlier answers back into the history adds none.
        """
        comparison, self._deadline = self._comparison, time.monotonic() + seconds
        yield from self._describe()
        skipped = {each.prompt for each in comparison.skipped}
        prompts = [prompt for prompt in range(len(comparison.prompts)) if prompt not in skipped]
        if not (yield from self._round(SCORING, prompts, self._unscored, self._score)):
            return
        if not comparison.answers and self._working():
            raise SpecvizError(f"No prompt could be run. {comparison.skipped[0].reason}")
        jobs, prompts = self._to_race(), [answer.prompt for answer in comparison.answers]
        comparison.finished = yield from self._round(
            CONFIRMING,
            prompts,
            lambda prompt: bool(self._unraced(prompt, jobs)),
            lambda prompt: self._race(prompt, self._unraced(prompt, jobs)),
        )

    def _describe(self) -> Work[None]:
        comparison = self._comparison
        names = [candidate.name for candidate in comparison.candidates]
        measured = {draft for _, draft in self._scored} | {job.draft for _, job in self._raced}
        working = [candidate.name for candidate in self._working()]
        self._take_history()
        request = comparison.settings.request().changed(history=self._history)
        with closing(self._backend.describe(request, working)) as events:
            for event in events:
                if isinstance(event, Described):
                    self._revisions = event.revisions | self._revisions
                if isinstance(event, Described) and event.candidate:
                    name, identity = event.candidate.name, digest(event.identity)
                    if name in measured and identity != comparison.candidate(name).identity:
                        raise cannot_grow(name)
                    comparison.candidates[names.index(name)] = replace(event.candidate, identity=identity)
                elif isinstance(event, Described):
                    self._take_target(event)
                elif isinstance(event, Unfit):
                    self._fail(event)
                yield event if isinstance(event, Progress) else Progress("Warming up")

    def _take_history(self) -> None:
        """Once suffix decoding has a result, the comparison goes on from the same given answers."""
        comparison = self._comparison
        drafts = {draft for _, draft in self._scored} | {job.draft for _, job in self._raced if job.draft}
        if not any(drafters.named(draft).learns for draft in drafts):
            comparison.history = GivenHistory.of(self._history)
        elif not comparison.history:
            self._history = History()
        elif comparison.history.digest != self._history.digest:
            log = quoted(comparison.history.name, 200) if comparison.history.name else "a list of answers"
            raise SpecvizError(
                f"Suffix decoding started from {log} in this comparison. To add to it, open those answers with Open a "
                "log, under More settings. Or press Compare to measure it anew."
            )

    def _take_target(self, target: Described) -> None:
        comparison, self._cores = self._comparison, target.cores
        if not comparison.answers:
            comparison.setup, comparison.identity = target.setup, digest(target.identity)
        elif comparison.identity != digest(target.identity):
            raise cannot_grow(comparison.settings.target)
        if comparison.served:  # nothing tells which weights a server has
            self._cache = None

    def _request(self, prompt: int) -> Request:
        """A link may move, or a folder be saved over, while the comparison runs."""
        return self._comparison.request(prompt).changed(revisions=self._revisions, history=self._history.before(prompt))

    def _unscored(self, prompt: int) -> bool:
        unlearnt = self._comparison.learns and prompt not in self._history
        return bool(self._working()) and (prompt not in self._answers or unlearnt or bool(self._to_score(prompt)))

    def _to_score(self, prompt: int) -> list[str]:
        names = [each.name for each in self._working() if self._can_score(each)]
        return [name for name in names if (prompt, name) not in self._scored]

    def _score(self, prompt: int) -> PromptWork[None]:
        try:
            request = self._request(prompt)
            tokenized = yield from self._backend.tokenize(request)
        except ModelChanged:
            raise
        except SpecvizError as error:
            self._writer.skip(prompt, str(error))
            return
        self._writer.note(tokenized.notes)
        answer = yield from self._answer_and_score(prompt, request, self._key(request, tokenized.ids))
        if answer and answer.words and self._comparison.learns:
            text = "".join(answer.words.texts)
            self._history.add(prompt, request.conversation, tokenized.ids, answer.words.ids, text)

    def _answer_and_score(self, prompt: int, request: Request, key: object) -> PromptWork[Answer | None]:
        answer = yield from self._known_answer(prompt, request, key)
        wanted = [name for name in self._to_score(prompt) if not (answer and self._reuse(prompt, key, answer, name))]
        if answer and not wanted:
            return answer
        with closing(self._backend.score(request, Scoring(tuple(wanted), answer, self._helper()))) as events:
            for event in events:
                if isinstance(event, Answer):
                    answer = event
                    self._timings.add(None, answer.prompt_tokens, answer.reading_seconds, answer.pass_seconds)
                    self._keep(("answer", key), answer)
                    self._add_answer(prompt, answer)
                elif isinstance(event, Score):
                    assert answer
                    times = event.reading_seconds, event.guess_seconds, event.draft_seconds or 0.0
                    self._timings.add(event.draft, answer.prompt_tokens, *times)
                    self._keep(self._score_key(key, answer, event.draft), event)
                    self._writer.add_score(prompt, event.draft, event)
                elif isinstance(event, Refused):
                    self._writer.skip(prompt, event.reason)
                elif isinstance(event, Unfit):
                    self._fail(event)
                else:
                    yield event
        return answer

    def _known_answer(self, prompt: int, request: Request, key: object) -> PromptWork[Answer | None]:
        """The comparison's own if that holds all that scoring needs, or else the cache's."""
        own = self._answers.get(prompt)
        if own and own.words and (own.words.probs or self._comparison.settings.compares_picks):
            return own
        if not (kept := self._kept(("answer", key), Answer)):
            return None
        if not own:
            prefill, step = self._timings.known(None, kept.prompt_tokens) or (yield from self._time_target(request))
            kept = replace(kept, reading_seconds=prefill, pass_seconds=step)
            self.reused["answers"] += 1
        self._add_answer(prompt, kept)
        return kept

    def _time_target(self, request: Request) -> PromptWork[tuple[float, float]]:
        brief = request.changed(max_new_tokens=min(TIMED_TOKENS, request.decoding.max_new_tokens))
        with closing(self._backend.score(brief, Scoring(()))) as events:
            for event in events:
                if isinstance(event, Answer):
                    timed = event
                else:
                    yield event if isinstance(event, Progress) else Advanced(0.0)
        self._timings.add(None, timed.prompt_tokens, timed.reading_seconds, timed.pass_seconds)
        return timed.reading_seconds, timed.pass_seconds

    def _add_answer(self, prompt: int, answer: Answer) -> None:
        """Where the comparison has one already, its scores hold only if this is the same."""
        if not (own := self._answers.get(prompt)):
            self._writer.add_answer(prompt, answer)
        elif own.tokens != answer.tokens or (own.words and answer.words and own.words.ids != answer.words.ids):
            raise SpecvizError(
                f"The target did not repeat its answer to prompt {prompt + 1}, which this comparison does not hold in "
                "full. Press Compare to measure it anew."
            )

    def _reuse(self, prompt: int, key: object, answer: Answer, draft: str) -> bool:
        """Timing a drafter costs about as much as scoring it, so until it has been timed it is scored again."""
        times = self._timings.known(draft, answer.prompt_tokens)
        if drafters.named(draft).learns:  # its score depends on the prompts before
            return False
        if not times or not (score := self._kept(self._score_key(key, answer, draft), Score)):
            return False
        timed = replace(score, reading_seconds=times[0], guess_seconds=times[1], draft_seconds=times[2] or None)
        self._writer.add_score(prompt, draft, timed)
        return True

    def _to_race(self) -> list[Job]:
        """A race that was begun is finished at its length, whoever leads now."""
        comparison = self._comparison.without(self._set_aside)
        comparison = pricing.priced(comparison) if comparison.busy else comparison
        evidence, asked = Evidence(comparison), comparison.settings.draft_length
        leaders = [row for row in rank(evidence, evidence.prompts) if row.scored][: comparison.confirm]
        lengths = {row.draft: row.draft_length if comparison.best_length else asked for row in leaders}
        lengths |= {each.name: asked for each in comparison.candidates if not self._can_score(each)}
        lengths |= {result.draft: result.draft_length for result in comparison.results if result.draft}
        return [Job(draft, length) for draft, length in lengths.items()]

    def _unraced(self, prompt: int, jobs: list[Job]) -> list[Job]:
        working = {each.name for each in self._working()}
        return [job for job in jobs if job.draft in working and (prompt, job) not in self._raced]

    def _race(self, prompt: int, jobs: list[Job]) -> PromptWork[None]:
        lanes = [Job(), *jobs]
        groups: dict[int, dict[Job, Result]] = defaultdict(dict)
        first = prompt % len(lanes)  # no lane is always first, or always after the same one
        with closing(self._backend.race_lanes(self._request(prompt), lanes[first:] + lanes[:first])) as events:
            for event in events:
                if isinstance(event, Finished):
                    job, done = event.job, groups[event.group]
                    done[job] = Result(prompt, event.prompt_tokens, event.lane, job.draft, job.draft_length)
                elif isinstance(event, Unfit):
                    self._fail(event)
                else:
                    yield event
        for done in groups.values():
            if prompt >= DETAILED_PROMPTS:
                done = self._abridged(done)
            if finished := [done[job] for job in jobs if job in done]:
                self._writer.add_heat(done[Job()], finished)

    def _abridged(self, done: dict[Job, Result]) -> dict[Job, Result]:
        unscored = {job for job in done if job.draft and not self._can_score(self._comparison.candidate(job.draft))}
        stepwise = unscored and {Job(), *unscored}
        for lane in filter(None, (done[job].lane for job in stepwise)):
            for token in (token for step in lane.steps for token in step.tokens):
                token.target_top = token.draft_top = token.leftover_top = None
        return {job: result if job in stepwise else result.without_steps() for job, result in done.items()}

    def _key(self, request: Request, ids: list[int]) -> object:
        """All that decides the target's answer."""
        sampling = request.sampling
        sampling = replace(sampling, draft_sampling="shared", seed=None if sampling.greedy else sampling.seed)
        return self._comparison.identity, ids, sampling, request.decoding.max_new_tokens

    def _score_key(self, key: object, answer: Answer, draft: str) -> object:
        """With the answer itself, as one that is written again can round a close tie the other way."""
        settings = self._comparison.settings
        rule = None if settings.greedy else settings.draft_sampling
        return "score", key, answer.words and answer.words.ids, self._comparison.candidate(draft).identity, rule

    def _kept(self, key: object, shape: type[T]) -> T | None:
        return self._cache.get(key, shape) if self._cache and not self._fresh else None

    def _keep(self, key: object, value: object) -> None:
        if self._cache:
            self._cache.put(key, value)

    def _working(self) -> list[Candidate]:
        return [candidate for candidate in self._comparison.candidates if not candidate.error]

    def _can_score(self, candidate: Candidate) -> bool:
        """Lenience changes the text, and another tokenizer's guesses depend on where a pass begins."""
        return candidate.same_tokenizer and not self._comparison.settings.lenient

    def _helper(self) -> str | None:
        """The drafter likeliest to speed an answer up: the smallest model, or else one that has none."""
        fitting = [candidate for candidate in self._working() if candidate.same_tokenizer]
        return min(fitting, key=lambda each: each.weight_bytes or float("inf")).name if fitting else None

    def _fail(self, unfit: Unfit) -> None:
        self._comparison.candidate(unfit.draft).error = unfit.reason

    def _round(
        self, stage: str, prompts: Sequence[int], lacks: Callable[[int], bool], work: Callable[[int], PromptWork[None]]
    ) -> Work[bool]:
        """Returns whether there was time for all the prompts."""
        worked, started = 0, time.monotonic()
        watch, was_busy = busy.Watch(self._cores), bool(self._comparison.busy)

        def report(turn: int, share: float) -> Progress:
            """The time left is judged from the prompts that needed work, since the cache's take none."""
            estimate = ""
            if worked:
                left = (time.monotonic() - started) * (len(prompts) - turn - share) / (worked + share)
                estimate = f": about {left / 60:.0f} min left" if left > 90 else f": about {left:.0f} s left"
            return Progress(stage, (turn + share) / len(prompts), f" {turn + 1} of {len(prompts)}{estimate}")

        for turn, prompt in enumerate(prompts):
            if not lacks(prompt):
                continue
            share, began = 0.0, time.monotonic()
            if began + MARGIN * self._longest > self._deadline and self._comparison.counts() != self._counts_at_start:
                return False
            yield report(turn, share)
            with closing(work(prompt)) as events:
                for event in events:
                    share = event.fraction if isinstance(event, Advanced) else share
                    yield event if isinstance(event, Progress) else report(turn, share)
            worked += share > 0
            self.prompts_done += 1
            self._longest = max(self._longest, time.monotonic() - began)
            self._writer.mark_busy(was_busy or (self._cores > 0 and watch.too_busy()))
        return True
