"""Plans a comparison whose answers come from a server."""

from collections.abc import Sequence
from dataclasses import replace

from specviz import drafters
from specviz.errors import SpecvizError
from specviz.record.comparison import MOST_DRAFT_COST, Comparison
from specviz.settings.checks import Number


def on_server(comparison: Comparison, draft_costs: Sequence[float] | None) -> Comparison:
    """Nothing is raced. `draft_costs` has one for all the draft models, or one for each in turn."""
    if comparison.settings.draft_length == "auto":
        raise SpecvizError("A server drafts at a fixed length, so give --draft-length a number.")
    return replace(
        comparison,
        settings=replace(comparison.settings, draft_sampling="greedy"),  # the server's random numbers are its own
        confirm=0,
        best_length=comparison.best_length and bool(draft_costs),  # at no cost, the longest is always best
        draft_costs=_by_name(comparison, draft_costs) if draft_costs else None,
    )


def _by_name(comparison: Comparison, costs: Sequence[float]) -> dict[str, float]:
    names = [candidate.name for candidate in comparison.candidates]
    models = [name for name in names if drafters.named(name).model]
    for cost in costs:
        Number(MOST_DRAFT_COST, zero_allowed=True).check("draft_cost", cost)
    if len(costs) not in (1, len(models)):
        raise SpecvizError(
            f"Give one --draft-cost, or one for each draft model in turn: there are {len(costs)} for {len(models)}."
        )
    each = list(costs) * len(models) if len(costs) == 1 else costs
    return dict.fromkeys(names, 0.0) | dict(zip(models, each, strict=True))
