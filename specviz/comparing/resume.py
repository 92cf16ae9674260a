"""Resuming a comparison: what it still lacks, and whether more may be added to it."""

from collections.abc import Collection
from dataclasses import replace

from specviz import drafters
from specviz.analysis.comparison import pricing
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.ranking import rank
from specviz.drafters.history import History
from specviz.errors import SpecvizError, quoted
from specviz.record.comparison import Comparison
from specviz.record.events import Job


def cannot_resume(model: str) -> SpecvizError:
    return SpecvizError(
        f"Nothing can be added to this comparison: the weights of {model}, the hardware or the software may have "
        "changed since it was measured. Press Compare to measure it anew."
    )


def resumed_from(earlier: Comparison, asked: Comparison, most: int) -> Comparison:
    """`asked`, with the results of `earlier`. Drafters no longer asked for are retained, up to `most` in total."""
    if any(answer.tokens > asked.settings.max_new_tokens for answer in earlier.answers):
        raise SpecvizError("The comparison file is damaged: an answer's tokens or times are out of range.")
    wanted = [each.name for each in asked.candidates]
    raced = {result.draft for result in earlier.results}
    others = sorted((each for each in earlier.candidates if each.name not in wanted), key=lambda c: c.name not in raced)
    staying = [each.name for each in others if not each.error][: max(0, most - len(wanted))]
    kept = earlier.without([each.name for each in others if each.name not in staying])
    candidates = {each.name: replace(each, error=None) for each in kept.candidates}
    candidates |= {each.name: each for each in asked.candidates if each.name not in candidates}
    finished_for = [each.name for each in kept.candidates] if earlier.finished else earlier.finished_for
    return replace(
        kept,
        settings=asked.settings,
        candidates=list(candidates.values()),
        confirm=asked.confirm,
        finished=False,
        finished_for=finished_for,
    )


class Remaining:
    """The work that a comparison lacked when a measurement began. Drafters that have failed since are left out."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._scored = {(score.prompt, score.draft) for score in comparison.scores}
        self._raced = {(result.prompt, Job(result.draft, result.draft_length)) for result in comparison.results}
        self.answers = {answer.prompt: answer for answer in comparison.answers}
        self.measured = {draft for _, draft in self._scored} | {job.draft for _, job in self._raced if job.draft}

    def to_score(self, prompt: int) -> list[str]:
        names = [each.name for each in self._comparison.working if self._comparison.can_score(each)]
        return [name for name in names if (prompt, name) not in self._scored]

    def to_race(self, prompt: int, jobs: list[Job]) -> list[Job]:
        working = {each.name for each in self._comparison.working}
        return [job for job in jobs if job.draft in working and (prompt, job) not in self._raced]

    def race_jobs(self, set_aside: Collection[str]) -> list[Job]:
        """The lanes to race: the top-ranked drafters and those that cannot be scored.

        A drafter that already has races is included too, at the draft length of those races.
        """
        comparison = self._comparison.without(set_aside)
        comparison = pricing.priced(comparison) if comparison.busy else comparison
        evidence, asked = Evidence(comparison), comparison.settings.draft_length
        leaders = [row for row in rank(evidence, evidence.prompts) if row.scored][: comparison.confirm]
        lengths = {row.draft: row.draft_length if comparison.best_length else asked for row in leaders}
        lengths |= {each.name: asked for each in comparison.candidates if not comparison.can_score(each)}
        lengths |= {result.draft: result.draft_length for result in comparison.results if result.draft}
        return [Job(draft, length) for draft, length in lengths.items()]

    def history(self, given: History | None) -> History:
        """A copy of `given` to append to. Once suffix decoding has a result, the original history is required."""
        history, earlier = History(given.given, given.name) if given else History(), self._comparison.history
        if not any(drafters.named(draft).learns for draft in self.measured):
            return history
        if earlier and earlier.digest != history.digest:
            log = quoted(earlier.name, 200) if earlier.name else "a list of answers"
            raise SpecvizError(
                f"Suffix decoding started from {log} in this comparison. To add to it, open those answers with Open a "
                "log, under More settings. Or press Compare to measure it anew."
            )
        return History(history.given, earlier.name) if earlier else History()
