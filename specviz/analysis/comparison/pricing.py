"""Substitutes stated or estimated times for a comparison's own when those cannot be used.

That is when the answers came from a server, so that the drafters ran on other hardware, or when the machine was busy.
With no substitute, every pass costs 1 and drafting is free. The "speed-up" then equals the acceptance length, and is
not shown.
"""

from dataclasses import replace
from typing import TypeVar

from specviz.analysis.comparison.ranking import AtLength, DrafterRow
from specviz.analysis.run.idle import IdleCosts
from specviz.record.comparison import Comparison
from specviz.record.results import Result
from specviz.record.run import PassCost
from specviz.settings import MAX_DRAFT_LENGTH

Figures = TypeVar("Figures", bound=AtLength)

FREE_DRAFTS = IdleCosts({1: 1.0, 10**8: 1.0}, {})


def priced(comparison: Comparison) -> Comparison:
    if comparison.served:
        return _at_stated_costs(comparison)
    if not comparison.busy or not comparison.setup:
        return comparison
    if costs := _idle_costs(comparison):
        return _retimed(comparison, costs)
    flat = replace(comparison.setup, pass_costs=[PassCost(1, 1, 1.0), PassCost(1, MAX_DRAFT_LENGTH + 1, 1.0)])
    free = dict.fromkeys([None, *(candidate.name for candidate in comparison.candidates)], FREE_DRAFTS)
    # `best_length` is off because, with free drafting, the longest draft would always win.
    return replace(_retimed(comparison, free), setup=flat, best_length=False)


def has_times(comparison: Comparison) -> bool:
    """Whether there are measured, estimated or user-stated times to compute a speed-up from."""
    if comparison.served:
        return bool(comparison.draft_costs)
    return not comparison.busy or bool(_idle_costs(comparison))


def shown(comparison: Comparison, row: DrafterRow) -> DrafterRow:
    """A row without the figures that came from placeholder times, which would be mistaken for real ones."""
    row = replace(row, plain_seconds=None) if comparison.served else row
    return row if has_times(comparison) else counts_alone(row)


def counts_alone(row: DrafterRow) -> DrafterRow:
    return replace(
        _untimed(row),
        plain_seconds=None,
        predicted_speedup=None,
        speedup_without_loops=None,
        draft_cost=None,
        by_length={length: _untimed(figures) for length, figures in row.by_length.items()},
        intervals={},
        predicted={},
        by_category={},
        loses_on=[],
    )


def unfair(comparison: Comparison) -> str | None:
    """Why a server's answers cannot be scored, if they cannot. Some saved files give the cause only in their notes."""
    noted = (note[:400] for note in comparison.notes if " read a test prompt as " in note)
    return (comparison.setup and comparison.setup.unfair) or next(noted, None)


def _at_stated_costs(comparison: Comparison) -> Comparison:
    costs = comparison.draft_costs or {}
    scores = [] if unfair(comparison) else comparison.scores
    return replace(
        comparison,
        answers=[replace(answer, reading_seconds=0.0, pass_seconds=1.0) for answer in comparison.answers],
        scores=[
            replace(s, reading_seconds=0.0, guess_seconds=costs.get(s.draft, 0.0), draft_seconds=None) for s in scores
        ],
    )


def _idle_costs(comparison: Comparison) -> dict[str | None, IdleCosts] | None:
    """Idle pass costs by drafter (None for the plain lane). None if any lacks them, so that rows stay comparable."""
    target = comparison.setup.pass_costs if comparison.setup else []
    drafts = [(None, []), *((each.name, [] if each.error else each.idle_costs) for each in comparison.candidates)]
    costs = {name: found for name, draft in drafts if (found := IdleCosts.of(target, draft))}
    return costs if len(costs) == len(drafts) else None


def _retimed(comparison: Comparison, costs: dict[str | None, IdleCosts]) -> Comparison:
    target, lengths = costs[None], {answer.prompt: answer.prompt_tokens for answer in comparison.answers}
    step = target.target_pass(1)
    answers = [
        replace(answer, reading_seconds=max(target.target_pass(answer.prompt_tokens) - step, 0), pass_seconds=step)
        for answer in comparison.answers
    ]
    scores = [
        replace(
            score,
            reading_seconds=costs[score.draft].draft_prefill(lengths[score.prompt]),
            guess_seconds=costs[score.draft].draft_pass(1),
            draft_seconds=None,
        )
        for score in comparison.scores
    ]
    results = [_retimed_result(result, costs[result.draft]) for result in comparison.results]
    return replace(comparison, answers=answers, scores=scores, results=results)


def _retimed_result(result: Result, costs: IdleCosts) -> Result:
    """Re-estimates a lane's times from `costs` and its totals, since a long comparison does not save every step."""
    totals, draft_token = result.tally(), costs.draft_pass(1)
    later = totals.passes - 1
    drafting = totals.writing_drafted * draft_token
    decode = drafting + later * costs.target_pass(1 + totals.writing_drafted / max(later, 1))
    first_draft = totals.drafted - totals.writing_drafted
    first = costs.target_pass(result.prompt_tokens + first_draft) + first_draft * draft_token
    seconds = first + costs.draft_prefill(result.prompt_tokens) + decode
    return replace(
        result, totals=replace(totals, seconds=seconds, writing_seconds=decode, writing_draft_seconds=drafting)
    )


def _untimed(figures: Figures) -> Figures:
    return replace(figures, speedup=None, speedup_interval=None, decode_speedup=None, step_cost=None)
