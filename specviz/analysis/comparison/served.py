"""A comparison whose answers came from a server. Its drafts ran on other hardware, so their times mean nothing there.

Rows are ranked by tokens a pass. There is a speed-up only if the user stated what a guess costs.
"""

from dataclasses import replace
from typing import TypeVar

from specviz.analysis.comparison import advice
from specviz.analysis.comparison.advice import Advice
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.ranking import AtLength, DrafterRow
from specviz.analysis.comparison.recipes import of_comparison
from specviz.analysis.figures import times
from specviz.record.comparison import Comparison
from specviz.request import drafters

Figures = TypeVar("Figures", bound=AtLength)

NO_COST = (
    "Tokens a pass is a ceiling on the speed-up, since guessing takes time too. For a speed-up, state what a guess "
    "costs on your server with --draft-cost, or measure it with specviz traffic."
)
STATED_COST = (
    "The speed-up rests on the draft cost that you stated. It is for one user, leaves out reading the prompt, and "
    "takes checking a draft to cost one plain pass. Measure it with specviz traffic."
)
GREEDY_DRAFTS = "The server sampled its answers, and drafts were scored as guessing greedily."


def priced(comparison: Comparison) -> Comparison:
    """With every time in plain passes. If no cost was stated, a "speed-up" then equals tokens a pass."""
    if not comparison.served:
        return comparison
    costs = comparison.draft_costs or {}
    scores = [] if _unfair(comparison) else comparison.scores
    return replace(
        comparison,
        answers=[replace(answer, reading_seconds=0.0, pass_seconds=1.0) for answer in comparison.answers],
        scores=[
            replace(s, reading_seconds=0.0, guess_seconds=costs.get(s.draft, 0.0), draft_seconds=None) for s in scores
        ],
    )


def shown(comparison: Comparison, row: DrafterRow) -> DrafterRow:
    """A priced row, less the figures that would pass for measured or stated."""
    if not comparison.served:
        return row
    row = replace(row, plain_seconds=None)
    return row if comparison.draft_costs else _counts_alone(row)


def advise(evidence: Evidence, prompts: list[int], row: DrafterRow) -> Advice:
    comparison = evidence.comparison
    if cause := _unfair(comparison):
        return Advice(f"No advice: the target's tokenizer or template is not the server's. {cause}")
    without_result = advice.advise(evidence, prompts, _counts_alone(row))
    if row.speedup is None or row.tokens_per_pass is None:
        return without_result
    caveats = [*without_result.caveats, STATED_COST if comparison.draft_costs else NO_COST]
    caveats += [] if comparison.settings.greedy else [GREEDY_DRAFTS]
    name, bounds = drafters.named(row.draft).title, row.speedup_interval
    gives = f"{row.tokens_per_pass:.2f} tokens a pass at a draft length of {row.draft_length}"
    if comparison.draft_costs:
        cost = comparison.draft_costs.get(row.draft, 0)
        gives += f", which at a draft cost of {cost:g} predicts {times(row.speedup)} plain speed"
    elif bounds:
        gives += f" (95% interval {bounds[0]:.2f} to {bounds[1]:.2f})"
    if verdict := advice.no_advice(comparison, row):
        return Advice(verdict, caveats)
    found = of_comparison(comparison, row.draft, row.draft_length, "none")
    if row.outcome != "faster" and (comparison.draft_costs or not row.acceptance_rate):
        return Advice(advice.without_a_gain(row, "on this server"), caveats, recipes=found)
    if row.outcome != "faster":
        return Advice(f"No advice yet: {name} gives {gives}, which may be chance. Compare on more prompts.", caveats)
    caveats.append("The server does not tell its precision: add its own flags to the commands.")
    return Advice(f"Try {name} first: it gives {gives}.", caveats, None, row.draft, row.draft_length, found)


def _unfair(comparison: Comparison) -> str | None:
    """Some files have the cause only among their notes."""
    noted = (note[:400] for note in comparison.notes if " read a test prompt as " in note)
    return (comparison.setup and comparison.setup.unfair) or next(noted, None)


def _counts_alone(row: DrafterRow) -> DrafterRow:
    return replace(
        _untimed(row),
        predicted_speedup=None,
        speedup_without_loops=None,
        draft_cost=None,
        by_length={length: _untimed(figures) for length, figures in row.by_length.items()},
        predicted={},
        by_category={},
        loses_on=[],
    )


def _untimed(figures: Figures) -> Figures:
    return replace(figures, speedup=None, speedup_interval=None, decode_speedup=None, step_cost=None)
