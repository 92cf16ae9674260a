"""Builds an empty comparison from the user's options."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from specviz import drafters
from specviz.errors import SpecvizError
from specviz.prompts import Prompt, spread
from specviz.record.comparison import MOST_DRAFT_COST, MOST_DRAFTERS, Candidate, Comparison
from specviz.record.settings import SavedSettings
from specviz.request import presets
from specviz.request.request import Request
from specviz.settings.checks import Number, Whole

DEFAULT_OPTIONS = {"max_new_tokens": 32, "draft_length": 4}
DEFAULT_SUITE = "varied"  # many short answers tell drafters apart sooner than a few long ones
CONFIRM = 2
BEST = "best"
ANY_PROMPT = "each prompt"  # a placeholder, since a request needs a prompt. Each result replaces it


def plan(
    request: Request, drafts: list[str], prompts: list[Prompt], confirm: int = CONFIRM, best_length: bool = True
) -> Comparison:
    """An empty comparison. With `best_length`, only drafters that cannot be scored use the request's draft length."""
    names = list(dict.fromkeys(drafters.named(name).name for name in drafts))
    if not 1 <= len(names) <= MOST_DRAFTERS:
        raise SpecvizError(f"Choose from 1 to {MOST_DRAFTERS} drafters, not {len(names)}.")
    Whole(0, 1_000_000).check("confirm", confirm)
    settings, candidates = SavedSettings.of(request.seeded()), [Candidate(name) for name in names]
    return Comparison(settings, prompts, candidates, confirm=min(confirm, MOST_DRAFTERS), best_length=best_length)


def asked_for(
    prompts: list[Prompt], limit: int | None, target: Any, drafts: Sequence[Any] | None, confirm: int, **options: Any
) -> Comparison:
    """Plans from CLI or Python options. None selects a default, and `draft_length` may be `BEST`."""
    if limit is not None:
        Whole(1, 1_000_000).check("limit", limit)
    given = options.pop("draft_length")
    length = DEFAULT_OPTIONS["draft_length"] if given == BEST else given
    request = presets.request(ANY_PROMPT, target, draft_length=length, **options)
    names = [request.drafter.name, *drafters.model_free_names()] if drafts is None else drafts
    names = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in names]
    return plan(request, names, spread(prompts, limit), confirm, best_length=given == BEST)


def on_server(comparison: Comparison, draft_costs: Sequence[float] | None) -> Comparison:
    """Adapts a plan to take its answers from a server, in which case nothing is raced.

    `draft_costs` has either one value for all draft models, or one for each.
    """
    if comparison.settings.draft_length == "auto":
        raise SpecvizError("A server drafts at a fixed length, so give --draft-length a number.")
    return replace(
        comparison,
        settings=replace(comparison.settings, draft_sampling="greedy"),  # drafts cannot share the server's noise
        confirm=0,
        best_length=comparison.best_length and bool(draft_costs),  # if drafts were free, the longest would win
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
